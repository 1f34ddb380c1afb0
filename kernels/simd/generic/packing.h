/* Bit packing, and predicates on packed codes.
 *
 * A lane of `bits` holds `bits` consecutive rows, so shifting their outcomes into the lane leaves
 * a mask in row order. The width is a run-time value: shifts by a register cost the same. */
#pragma once

/* Rounds of a perfect shuffle. Each moves an element's position one bit to the left, circularly. */
INLINE void shuffle(vec *block, int count, int rounds, int bits) {
    UNROLL for (int round = 0; round < rounds; round++) {
        vec next[8];
        UNROLL for (int i = 0; i < count / 2; i++) {
            next[2 * i] = vec_zip_low(block[i], block[i + count / 2], bits);
            next[2 * i + 1] = vec_zip_high(block[i], block[i + count / 2], bits);
        }
        UNROLL for (int i = 0; i < count; i++) block[i] = next[i];
    }
}

/* How many of each lane's rows are transposed together. */
INLINE int block_rows(int bits) { return MIN(block_lanes(bits), 8); }

/* Where a transposed register belongs among the vector's values in row order, in bytes. */
INLINE int row_order_at(int stripe_at, int first_row, int index, int bits) {
    return stripe_at * bits + (index * (block_lanes(bits) / block_rows(bits)) * bits + first_row) * (bits / 8);
}

INLINE size_t block_stride(int bits) { return (size_t)block_lanes(bits) * bits * (bits / 8); }

INLINE void pack_lanes(const uint64_t *codes, unsigned width, uint8_t *packed, int bits) {
    const int rows = block_rows(bits);
    _Alignas(64) uint8_t values[VECTOR_ROWS * 8 + SLACK];
    truncate_lanes((const int64_t *)codes, VECTOR_ROWS, values, bits);
    memset(packed, 0, STRIPE_BYTES * width);
    for (int first = 0; first < bits; first += rows)
        for (int at = 0; at < STRIPE_BYTES; at += vec_bytes(bits)) {
            vec block[8];
            UNROLL for (int i = 0; i < rows; i++)
                block[i] = vec_load_blocks(values + row_order_at(at, first, i, bits), block_stride(bits), bits);
            shuffle(block, rows, __builtin_ctz(block_lanes(bits)), bits);
            UNROLL for (int i = 0; i < rows; i++) {
                unsigned start = (first + i) * width, shift = start % bits;
                uint8_t *word = packed + start / bits * STRIPE_BYTES + at;
                vec_store(word, vec_or(vec_load(word, bits), vec_shift_left(block[i], shift, bits)), bits);
                if (shift + width > (unsigned)bits)
                    vec_store(word + STRIPE_BYTES, vec_shift_right(block[i], bits - shift, bits), bits);
            }
        }
}

static void pack(const uint64_t *codes, unsigned width, uint8_t *packed) {
    FOR_LANES(lane_bits(width), pack_lanes, codes, width, packed)
}

INLINE void unpack_lanes(const uint8_t *packed, unsigned width, int64_t base, int64_t *out, int bits) {
    const int rows = block_rows(bits);
    const vec code_bits = vec_splat(low_bits(width), bits), offset = vec_splat(base, 64);
    _Alignas(64) uint8_t values[VECTOR_ROWS * 8 + SLACK];
    for (int first = 0; first < bits; first += rows)
        for (int at = 0; at < STRIPE_BYTES; at += vec_bytes(bits)) {
            vec block[8];
            UNROLL for (int i = 0; i < rows; i++) {
                unsigned start = (first + i) * width, shift = start % bits;
                /* A code within one word reads it twice; the second copy falls outside `code_bits`. */
                vec low = vec_load(packed + start / bits * STRIPE_BYTES + at, bits);
                vec high = vec_load(packed + (start + width - 1) / bits * STRIPE_BYTES + at, bits);
                vec both = vec_or(vec_shift_right(low, shift, bits), vec_shift_left(high, bits - shift, bits));
                block[i] = vec_and(both, code_bits);
            }
            shuffle(block, rows, __builtin_ctz(rows), bits);
            UNROLL for (int i = 0; i < rows; i++)
                vec_store_blocks(values + row_order_at(at, first, i, bits), block_stride(bits), block[i], bits);
        }
    UNROLL for (size_t i = 0; i < VECTOR_ROWS; i += WORD_LANES)
        vec_store(out + i, vec_add(vec_load_widened(values + i * (bits / 8), bits), offset), 64);
}

static void unpack(const uint8_t *packed, unsigned width, int64_t base, int64_t *out) {
    FOR_LANES(lane_bits(width), unpack_lanes, packed, width, base, out)
}

INLINE void unpack_rows_lanes(const uint8_t *packed, unsigned width, int64_t base, const uint32_t *rows,
                              size_t count, int64_t *out, int bits) {
    for (size_t i = 0; i < count; i++) out[i] = (uint64_t)base + packed_code(packed, width, rows[i] % PAGE_ROWS, bits);
}

static void unpack_rows(const uint8_t *packed, unsigned width, int64_t base, const uint32_t *rows,
                        size_t count, int64_t *out) {
    FOR_LANES(lane_bits(width), unpack_rows_lanes, packed, width, base, rows, count, out)
}

/* Tests `count` registers of lanes. Each code is moved to the top of its lane, where the bits of
 * its neighbours below it cannot change a comparison, so they need no masking. */
INLINE void match_range(const uint8_t *packed, unsigned width, CodeRange range, vec *matches, int count, int bits) {
    const int size = vec_bytes(bits), spare = bits - width;
    const vec least = vec_splat(range.least << spare, bits);
    const vec span = vec_splat(range.span << spare | low_bits(spare), bits);
    vec found[8];
    UNROLL for (int i = 0; i < count; i++) found[i] = vec_splat(0, bits);
    for (unsigned stop = bits * width; stop; stop -= width) {
        const uint8_t *word = packed + (stop - 1) / bits * STRIPE_BYTES;
        unsigned above = -stop % bits;
        if (above <= (unsigned)spare) {
            UNROLL for (int i = 0; i < count; i++) {
                vec code = vec_shift_left(vec_load(word + i * size, bits), above, bits);
                found[i] = vec_push_bit(found[i], vec_at_most(vec_subtract(code, least, bits), span, bits), bits);
            }
        } else {
            UNROLL for (int i = 0; i < count; i++) {
                vec high = vec_shift_left(vec_load(word + i * size, bits), above, bits);
                vec low = vec_shift_right(vec_load(word - STRIPE_BYTES + i * size, bits), bits - above, bits);
                vec code = vec_or(high, low);
                found[i] = vec_push_bit(found[i], vec_at_most(vec_subtract(code, least, bits), span, bits), bits);
            }
        }
    }
    UNROLL for (int i = 0; i < count; i++) matches[i] = vec_or(matches[i], found[i]);
}

INLINE void keep_ranges_lanes(const uint8_t *packed, unsigned width, size_t vectors, const CodeRange *ranges,
                              size_t range_count, uint64_t *mask, int bits) {
    const int size = vec_bytes(bits), count = MIN(STRIPE_BYTES / size, 8);
    for (size_t vector = 0; vector < vectors; vector++, packed += STRIPE_BYTES * width) {
        for (int at = 0; at < STRIPE_BYTES; at += count * size) {
            uint8_t *rows = (uint8_t *)(mask + vector * VECTOR_WORDS) + at;
            vec wanted = vec_splat(0, bits), matches[8];
            UNROLL for (int i = 0; i < count; i++) {
                wanted = vec_or(wanted, vec_load(rows + i * size, bits));
                matches[i] = vec_splat(0, bits);
            }
            if (!vec_any(wanted)) continue;
            for (size_t i = 0; i < range_count; i++) match_range(packed + at, width, ranges[i], matches, count, bits);
            UNROLL for (int i = 0; i < count; i++)
                vec_store(rows + i * size, vec_and(vec_load(rows + i * size, bits), matches[i]), bits);
        }
    }
}

static void keep_ranges(const uint8_t *packed, unsigned width, size_t vectors, const CodeRange *ranges,
                        size_t range_count, uint64_t *mask) {
    FOR_LANES(lane_bits(width), keep_ranges_lanes, packed, width, vectors, ranges, range_count, mask)
}
