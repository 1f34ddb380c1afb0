/* Predicates on packed codes.
 *
 * A lane of `bits` holds `bits` consecutive rows, so setting each row's bit in the lane leaves a
 * mask in row order. Codes are compared where they lie, with constants that are shifted to them:
 * on many CPUs only one unit shifts. Both kernels work on `count` registers of lanes, and clear
 * the bits of the matching rows in `rejected`. */
#pragma once

enum { MOST_REGISTERS = 8 };

/* A range that starts at a multiple of its size, as a single code does, is the codes that equal
 * `least` in the bits above the span. That takes about two operations a code. */
INLINE void match_equal(const uint8_t *packed, unsigned width, CodeRange range, vec *rejected,
                        int count, int bits) {
    const int size = vec_bytes(bits);
    const uint64_t decisive = low_bits(width) & ~range.span;
    vec differing[MOST_REGISTERS], words[MOST_REGISTERS];
    UNROLL
    for (int i = 0; i < count; i++) differing[i] = words[i] = vec_splat(0, bits);
    /* Where the next code starts in the word; negative if it began in the one before. */
    int start = 0;
    uint64_t row_bit = 1;
    for (unsigned word = 0; word < width; word++, packed += STRIPE_BYTES, start -= bits) {
        uint64_t expected = start < 0 ? range.least >> -start : 0;
        for (int at = start < 0 ? start + width : start; at < bits; at += width)
            expected |= range.least << at;
        const vec pattern = vec_splat(expected, bits);
        if (start < 0) {
            const vec earlier = vec_splat(~0ull << (bits + start), bits),
                      bit = vec_splat(row_bit, bits);
            const vec both = vec_splat(decisive << (bits + start) | decisive >> -start, bits);
            UNROLL
            for (int i = 0; i < count; i++) {
                vec next = vec_xor(vec_load(packed + i * size, bits), pattern);
                differing[i] = vec_mark_if_any(differing[i], bit,
                                               vec_blend(earlier, words[i], next), both, bits);
                words[i] = next;
            }
            start += width, row_bit <<= 1;
        } else {
            UNROLL
            for (int i = 0; i < count; i++)
                words[i] = vec_xor(vec_load(packed + i * size, bits), pattern);
        }
        for (; start + (int)width <= bits; start += width, row_bit <<= 1) {
            const vec code = vec_splat(decisive << start, bits), bit = vec_splat(row_bit, bits);
            UNROLL
            for (int i = 0; i < count; i++)
                differing[i] = vec_mark_if_any(differing[i], bit, words[i], code, bits);
        }
    }
    UNROLL
    for (int i = 0; i < count; i++) rejected[i] = vec_and(rejected[i], differing[i]);
}

INLINE void match_range(const uint8_t *packed, unsigned width, CodeRange range, vec *rejected,
                        int count, int bits) {
    const int size = vec_bytes(bits), spare = bits - width;
    vec found[MOST_REGISTERS];
    UNROLL
    for (int i = 0; i < count; i++) found[i] = vec_splat(0, bits);
    uint64_t row_bit = 1;
    for (unsigned at = 0; at < bits * width; at += width, row_bit <<= 1) {
        const uint8_t *word = packed + at / bits * STRIPE_BYTES;
        const int start = at % bits;
        const vec bit = vec_splat(row_bit, bits);
        if (start <= spare) {
            const vec own = vec_splat(low_bits(width) << start, bits);
            const vec least = vec_splat(range.least << start, bits),
                      span = vec_splat(range.span << start, bits);
            UNROLL
            for (int i = 0; i < count; i++) {
                vec code = vec_and(vec_load(word + i * size, bits), own);
                found[i] = vec_mark(found[i], bit,
                                    vec_at_most(vec_subtract(code, least, bits), span, bits));
            }
        } else {
            /* Its halves are joined at the top of the lane, where what is below cannot matter. */
            const vec least = vec_splat(range.least << spare, bits),
                      span = vec_splat(range.span << spare | low_bits(spare), bits);
            UNROLL
            for (int i = 0; i < count; i++) {
                vec low = vec_shift_right(vec_load(word + i * size, bits), start - spare, bits);
                vec high = vec_shift_left(vec_load(word + STRIPE_BYTES + i * size, bits),
                                          bits + spare - start, bits);
                found[i] =
                    vec_mark(found[i], bit,
                             vec_at_most(vec_subtract(vec_or(low, high), least, bits), span, bits));
            }
        }
    }
    UNROLL
    for (int i = 0; i < count; i++) rejected[i] = vec_clear(rejected[i], found[i]);
}

INLINE void keep_ranges_lanes(const uint8_t *packed, unsigned width, size_t vectors,
                              const CodeRange *ranges, size_t range_count, uint64_t *mask,
                              int bits) {
    const int size = vec_bytes(bits), count = MIN(STRIPE_BYTES / size, MOST_REGISTERS);
    for (size_t vector = 0; vector < vectors; vector++, packed += STRIPE_BYTES * width) {
        prefetch_ahead(packed, width);
        for (int at = 0; at < STRIPE_BYTES; at += count * size) {
            uint8_t *rows = (uint8_t *)(mask + vector * VECTOR_WORDS) + at;
            vec wanted = vec_splat(0, bits), rejected[MOST_REGISTERS];
            UNROLL
            for (int i = 0; i < count; i++)
                wanted = vec_or(wanted, rejected[i] = vec_load(rows + i * size, bits));
            if (!vec_any(wanted)) continue;
            for (const CodeRange *range = ranges; range < ranges + range_count; range++) {
                bool aligned = !(range->span & (range->span + 1)) && !(range->least & range->span);
                if (aligned) match_equal(packed + at, width, *range, rejected, count, bits);
                else match_range(packed + at, width, *range, rejected, count, bits);
            }
            UNROLL
            for (int i = 0; i < count; i++)
                vec_store(rows + i * size, vec_clear(vec_load(rows + i * size, bits), rejected[i]),
                          bits);
        }
    }
}

static void keep_ranges(const uint8_t *packed, unsigned width, size_t vectors,
                        const CodeRange *ranges, size_t range_count, uint64_t *mask) {
    FOR_LANES(lane_bits(width), keep_ranges_lanes, packed, width, vectors, ranges, range_count,
              mask)
}
