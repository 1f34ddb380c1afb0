#if defined(__x86_64__)
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("sse4.2,popcnt"))), apply_to = function)
#else
#pragma GCC target("sse4.2,popcnt")
#endif

#include "simd/sse42.h"
#include "simd/generic/back_end.h"

const BackEnd sse42_back_end = BACK_END("sse42");

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
