/* Bit packing. The width is a run-time value: shifts by a register cost the same. */
#pragma once

enum { PREFETCH_BYTES = 4096 };

/* Rounds of a perfect shuffle. Each moves an element's position one bit to the left, circularly. */
INLINE void shuffle(vec *block, int count, int rounds, int bits) {
    UNROLL
    for (int round = 0; round < rounds; round++) {
        vec next[8];
        UNROLL
        for (int i = 0; i < count / 2; i++) {
            next[2 * i] = vec_zip_low(block[i], block[i + count / 2], bits);
            next[2 * i + 1] = vec_zip_high(block[i], block[i + count / 2], bits);
        }
        UNROLL
        for (int i = 0; i < count; i++) block[i] = next[i];
    }
}

/* How many of each lane's rows are transposed together. */
INLINE int block_rows(int bits) { return MIN(block_lanes(bits), 8); }

/* Where a transposed register belongs among the vector's values in row order, in bytes. */
INLINE int row_order_at(int stripe_at, int first_row, int index, int bits) {
    return stripe_at * bits +
           (index * (block_lanes(bits) / block_rows(bits)) * bits + first_row) * (bits / 8);
}

INLINE size_t block_stride(int bits) { return (size_t)block_lanes(bits) * bits * (bits / 8); }

/* A scan takes turns between columns, and reads a vector's stripes in no simple order, which the
 * hardware does not foresee. A column's pages lie one after another, so this reaches the next. */
INLINE void prefetch_ahead(const uint8_t *packed, unsigned width) {
    const uint8_t *ahead = packed + MAX(STRIPE_BYTES * width, PREFETCH_BYTES);
    for (unsigned i = 0; i < width; i++, ahead += STRIPE_BYTES) {
        __builtin_prefetch(ahead, 0, 2);
        __builtin_prefetch(ahead + 64, 0, 2);
    }
}

INLINE void pack_lanes(const uint64_t *codes, unsigned width, uint8_t *packed, int bits) {
    const int rows = block_rows(bits);
    _Alignas(64) uint8_t values[VECTOR_ROWS * 8 + SLACK];
    truncate_lanes((const int64_t *)codes, VECTOR_ROWS, values, bits);
    memset(packed, 0, STRIPE_BYTES * width);
    for (int first = 0; first < bits; first += rows)
        for (int at = 0; at < STRIPE_BYTES; at += vec_bytes(bits)) {
            vec block[8];
            UNROLL
            for (int i = 0; i < rows; i++)
                block[i] = vec_load_blocks(values + row_order_at(at, first, i, bits),
                                           block_stride(bits), bits);
            shuffle(block, rows, __builtin_ctz(block_lanes(bits)), bits);
            UNROLL
            for (int i = 0; i < rows; i++) {
                unsigned start = (first + i) * width, shift = start % bits;
                uint8_t *word = packed + start / bits * STRIPE_BYTES + at;
                vec_store(word, vec_or(vec_load(word, bits), vec_shift_left(block[i], shift, bits)),
                          bits);
                if (shift + width > (unsigned)bits)
                    vec_store(word + STRIPE_BYTES, vec_shift_right(block[i], bits - shift, bits),
                              bits);
            }
        }
}

static void pack(const uint64_t *codes, unsigned width, uint8_t *packed) {
    FOR_LANES(lane_bits(width), pack_lanes, codes, width, packed)
}

INLINE void unpack_lanes(const uint8_t *packed, unsigned width, int64_t base, int64_t *out,
                         int bits) {
    const int rows = block_rows(bits);
    const vec code_bits = vec_splat(low_bits(width), bits), offset = vec_splat(base, 64);
    _Alignas(64) uint8_t values[VECTOR_ROWS * 8 + SLACK];
    prefetch_ahead(packed, width);
    for (int first = 0; first < bits; first += rows)
        for (int at = 0; at < STRIPE_BYTES; at += vec_bytes(bits)) {
            vec block[8];
            UNROLL
            for (int i = 0; i < rows; i++) {
                unsigned start = (first + i) * width, shift = start % bits;
                /* A code within one word reads it twice; the second copy falls outside `code_bits`.
                 */
                vec low = vec_load(packed + start / bits * STRIPE_BYTES + at, bits);
                vec high = vec_load(packed + (start + width - 1) / bits * STRIPE_BYTES + at, bits);
                vec both = vec_or(vec_shift_right(low, shift, bits),
                                  vec_shift_left(high, bits - shift, bits));
                block[i] = vec_and(both, code_bits);
            }
            shuffle(block, rows, __builtin_ctz(rows), bits);
            UNROLL
            for (int i = 0; i < rows; i++)
                vec_store_blocks(values + row_order_at(at, first, i, bits), block_stride(bits),
                                 block[i], bits);
        }
    UNROLL_BY(4)
    for (size_t at = 0; at < VECTOR_ROWS * (bits / 8); at += vec_bytes(bits))
        widen_register(out + at / (bits / 8), values + at, offset, bits);
}

static void unpack(const uint8_t *packed, unsigned width, int64_t base, int64_t *out) {
    FOR_LANES(lane_bits(width), unpack_lanes, packed, width, base, out)
}

INLINE void unpack_rows_lanes(const uint8_t *packed, unsigned width, int64_t base,
                              const uint32_t *rows, size_t count, int64_t *out, int bits) {
    /* Every cache miss is started before any is waited for. */
    uint32_t lows[VECTOR_ROWS], highs[VECTOR_ROWS], shifts[VECTOR_ROWS];
    for (size_t i = 0; i < count; i++) {
        CodePlace place = code_place(width, rows[i] % PAGE_ROWS, bits);
        lows[i] = place.low, highs[i] = place.high, shifts[i] = place.shift;
    }
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(packed + lows[i], 0, 2);
        __builtin_prefetch(packed + highs[i], 0, 2);
    }
    for (size_t i = 0; i < count; i++)
        out[i] = (uint64_t)base +
                 code_in_place(packed, (CodePlace){lows[i], highs[i], shifts[i]}, width, bits);
}

static void unpack_rows(const uint8_t *packed, unsigned width, int64_t base, const uint32_t *rows,
                        size_t count, int64_t *out) {
    FOR_LANES(lane_bits(width), unpack_rows_lanes, packed, width, base, rows, count, out)
}
