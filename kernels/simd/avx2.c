#if defined(__x86_64__)
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,bmi,bmi2,popcnt"))), apply_to = function)
#else
#pragma GCC target("avx2,bmi,bmi2,popcnt")
#endif

#include "simd/avx2.h"
#include "simd/generic/back_end.h"

const BackEnd avx2_back_end = BACK_END("avx2");

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
