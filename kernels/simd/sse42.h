/* SSE4.2: 128-bit registers. scalar.h explains each operation. */
#pragma once

#include <immintrin.h>

#include "runtime/base.h"

typedef __m128i vec;
typedef __m128d vec_real;
#define MM(name) _mm_##name
#define SI(name) _mm_##name##_si128

#include "simd/x86.h"

INLINE vec vec_load_blocks(const uint8_t *at, size_t stride, int bits) {
    return vec_load(at, bits);
}
INLINE void vec_store_blocks(uint8_t *at, size_t stride, vec a, int bits) {
    vec_store(at, a, bits);
}

INLINE void vec_store_truncated(void *at, vec a, int bits) {
    if (bits == 64) vec_store(at, a, 64);
    else _mm_storel_epi64(at, truncate_blocks(a, bits));
}

INLINE vec vec_gather(const int64_t *values, const int64_t *codes) {
    return _mm_set_epi64x(values[codes[1]], values[codes[0]]);
}

INLINE vec vec_pick(const int64_t *values, const uint32_t *rows) {
    return _mm_set_epi64x(values[rows[1] % VECTOR_ROWS], values[rows[0] % VECTOR_ROWS]);
}

INLINE void store_eight_rows(uint32_t *out, const uint8_t *offsets, uint32_t first) {
    for (int i = 0; i < 8; i += 4) {
        vec wide = _mm_cvtepu8_epi32(_mm_cvtsi32_si128(load_32(offsets + i)));
        vec_store(out + i, _mm_add_epi32(wide, vec_splat(first, 32)), 32);
    }
}
