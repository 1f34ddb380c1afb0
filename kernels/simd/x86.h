/* What SSE4.2 and AVX2 spell alike. The including header defines `vec`, and MM and SI, which give
 * an intrinsic's name at its register width. scalar.h explains each operation. */
#pragma once

/* Calls the intrinsic for lanes of `bits`. */
#define BY_LANES(name, a, b)                                                                       \
    (bits == 8    ? MM(name##_epi8)(a, b)                                                          \
     : bits == 16 ? MM(name##_epi16)(a, b)                                                         \
     : bits == 32 ? MM(name##_epi32)(a, b)                                                         \
                  : MM(name##_epi64)(a, b))

INLINE int vec_bytes(int bits) { return sizeof(vec); }
INLINE int block_lanes(int bits) { return 128 / bits; }

INLINE vec vec_splat(uint64_t value, int bits) {
    if (bits == 8) return MM(set1_epi8)(value);
    if (bits == 16) return MM(set1_epi16)(value);
    return bits == 32 ? MM(set1_epi32)(value) : MM(set1_epi64x)(value);
}

INLINE vec vec_load(const void *at, int bits) { return SI(loadu)(at); }
INLINE void vec_store(void *at, vec a, int bits) { SI(storeu)(at, a); }

INLINE vec load_widened(const void *at, int bits) {
    if (bits == 8) return MM(cvtepu8_epi64)(_mm_loadu_si128(at));
    if (bits == 16) return MM(cvtepu16_epi64)(_mm_loadu_si128(at));
    return bits == 32 ? MM(cvtepu32_epi64)(_mm_loadu_si128(at)) : vec_load(at, 64);
}

INLINE void widen_register(int64_t *out, const uint8_t *at, vec offset, int bits) {
    UNROLL_BY(8)
    for (int i = 0; i < 64 / bits; i++)
        SI(storeu)((vec *)out + i,
                   MM(add_epi64)(load_widened(at + i * sizeof(vec) * bits / 64, bits), offset));
}

/* Moves the low `bits` of each block's two lanes to the front of the block. */
INLINE vec truncate_blocks(vec a, int bits) {
    return MM(shuffle_epi8)(a,
                            vec_splat((0x03020100 & low_bits(bits)) | 0x0b0a0908ull << bits, 64));
}

INLINE vec vec_and(vec a, vec b) { return SI (and)(a, b); }
INLINE vec vec_or(vec a, vec b) { return SI(or)(a, b); }
INLINE vec vec_xor(vec a, vec b) { return SI(xor)(a, b); }
INLINE vec vec_clear(vec a, vec b) { return SI(andnot)(b, a); }
INLINE vec vec_select(vec test, vec a, vec b) { return MM(blendv_epi8)(b, a, test); }
INLINE vec vec_blend(vec from_a, vec a, vec b) {
    return vec_or(vec_and(a, from_a), vec_clear(b, from_a));
}
INLINE bool vec_any(vec a) { return !SI(testz)(a, a); }

INLINE vec vec_add(vec a, vec b) { return MM(add_epi64)(a, b); }
INLINE vec vec_subtract(vec a, vec b, int bits) { return BY_LANES(sub, a, b); }
INLINE vec vec_multiply_32(vec a, vec b) { return MM(mul_epu32)(a, b); }

/* There is no shift on bytes, so pairs are shifted and the bits that crossed over are cleared. */
INLINE vec vec_shift_left(vec a, int by, int bits) {
    __m128i count = _mm_cvtsi32_si128(by);
    if (bits == 8) return vec_and(MM(sll_epi16)(a, count), vec_splat(255 << by, 8));
    if (bits == 16) return MM(sll_epi16)(a, count);
    return bits == 32 ? MM(sll_epi32)(a, count) : MM(sll_epi64)(a, count);
}

INLINE vec vec_shift_right(vec a, int by, int bits) {
    __m128i count = _mm_cvtsi32_si128(by);
    if (bits == 8) return vec_and(MM(srl_epi16)(a, count), vec_splat(255 >> by, 8));
    if (bits == 16) return MM(srl_epi16)(a, count);
    return bits == 32 ? MM(srl_epi32)(a, count) : MM(srl_epi64)(a, count);
}

INLINE vec vec_equal(vec a, vec b, int bits) { return BY_LANES(cmpeq, a, b); }
INLINE vec vec_less(vec a, vec b) { return MM(cmpgt_epi64)(b, a); }

INLINE vec vec_at_most(vec a, vec b, int bits) {
    if (bits == 8) return vec_equal(MM(min_epu8)(a, b), a, 8);
    if (bits == 16) return vec_equal(MM(min_epu16)(a, b), a, 16);
    if (bits == 32) return vec_equal(MM(min_epu32)(a, b), a, 32);
    vec sign = vec_splat(1ull << 63, 64);
    return vec_xor(vec_less(vec_xor(b, sign), vec_xor(a, sign)), vec_splat(~0ull, 64));
}

INLINE vec vec_mark(vec a, vec bit, vec test) { return vec_or(a, vec_and(bit, test)); }

INLINE vec vec_mark_if_any(vec a, vec bit, vec b, vec among, int bits) {
    return vec_or(a, vec_clear(bit, vec_equal(vec_and(b, among), SI(setzero)(), bits)));
}

enum { BYTE_MASK_BITS = 1 };
INLINE uint64_t vec_byte_mask(vec test) { return (uint32_t)MM(movemask_epi8)(test); }

INLINE vec vec_zip_low(vec a, vec b, int bits) { return BY_LANES(unpacklo, a, b); }
INLINE vec vec_zip_high(vec a, vec b, int bits) { return BY_LANES(unpackhi, a, b); }

INLINE vec vec_add_bit_counts(vec counts, vec a) {
    vec table =
        vec_zip_low(vec_splat(0x0302020102010100, 64), vec_splat(0x0403030203020201, 64), 64);
    vec low = MM(shuffle_epi8)(table, vec_and(a, vec_splat(15, 8)));
    vec high = MM(shuffle_epi8)(table, vec_shift_right(a, 4, 8));
    return vec_add(counts, MM(sad_epu8)(MM(add_epi8)(low, high), SI(setzero)()));
}

INLINE vec_real vec_real_zero(void) { return MM(setzero_pd)(); }
INLINE vec_real vec_real_add(vec_real sums, const double *at) {
    return MM(add_pd)(sums, MM(loadu_pd)(at));
}

INLINE uint32_t crc_byte(uint32_t crc, uint8_t byte) { return _mm_crc32_u8(crc, byte); }
INLINE uint32_t crc_word(uint32_t crc, uint64_t word) { return (uint32_t)_mm_crc32_u64(crc, word); }
