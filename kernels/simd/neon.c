#if defined(__aarch64__)
#include <arm_neon.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("crc"))), apply_to = function)
#else
#pragma GCC target("+crc")
#endif

#include "simd/neon.h"
#include "simd/generic/back_end.h"

const BackEnd neon_back_end = BACK_END("neon");

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
