#include "simd/simd.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

extern const BackEnd avx2_back_end, sse42_back_end, neon_back_end, scalar_back_end;

const BackEnd *simd;
static const BackEnd *available[4];

#if defined(__x86_64__)
static bool has_features(unsigned basic, unsigned extended) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basic) != basic) return false;
    return !extended || (__get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & extended) == extended);
}

/* A CPU may have AVX while the operating system does not save its registers. */
static bool system_saves_ymm(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (low & 6) == 6;
}
#endif

__attribute__((constructor)) static void detect(void) {
    int count = 0;
#if defined(__x86_64__)
    unsigned sse = bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT;
    if (has_features(sse | bit_AVX | bit_OSXSAVE, bit_AVX2 | bit_BMI | bit_BMI2) &&
        system_saves_ymm())
        available[count++] = &avx2_back_end;
    if (has_features(sse, 0)) available[count++] = &sse42_back_end;
#elif defined(__aarch64__) && defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_CRC32) available[count++] = &neon_back_end;
#elif defined(__aarch64__) && defined(__APPLE__)
    available[count++] = &neon_back_end;
#endif
    available[count] = &scalar_back_end;
    simd = available[0];
}

const BackEnd *const *available_back_ends(void) { return available; }
