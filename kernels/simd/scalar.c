/* The compiler is kept from vectorising, so that this is an independent reference. */
#ifndef __clang__
#pragma GCC optimize("no-tree-vectorize")
#endif

#include "simd/scalar.h"
#include "simd/generic/back_end.h"

const BackEnd scalar_back_end = BACK_END("scalar");
