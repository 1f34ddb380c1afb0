/* Floats as integers: by their bits, or by their decimal digits (ALP; Afroozeh, Kuffo and Boncz).
 */
#pragma once

#include "segment/format.h"

/* Bits, reordered so that the integers rise with the values. The NaNs that have the sign bit are
 * rotated from the bottom to the top, which keeps every bit pattern. */
INLINE int64_t double_to_stored(double value) {
    int64_t bits = load_64(&value);
    return (uint64_t)(bits ^ (int64_t)((uint64_t)(bits >> 63) >> 1)) - low_bits(52);
}

INLINE double double_of_stored(int64_t stored) {
    int64_t bits = (uint64_t)stored + low_bits(52);
    bits ^= (uint64_t)(bits >> 63) >> 1;
    double value;
    memcpy(&value, &bits, 8);
    return value;
}

INLINE int64_t single_to_stored(float value) {
    int32_t bits = load_32(&value);
    return (int32_t)((uint32_t)(bits ^ (int32_t)((uint32_t)(bits >> 31) >> 1)) -
                     (uint32_t)low_bits(23));
}

INLINE double single_of_stored(int64_t stored) {
    int32_t bits = (uint32_t)stored + (uint32_t)low_bits(23);
    bits ^= (uint32_t)(bits >> 31) >> 1;
    float value;
    memcpy(&value, &bits, 4);
    return value;
}

/* The `alp` byte is a number of decimal places and two flags. Dividing by a power of ten gives the
 * floats that were parsed from text; multiplying by its inverse gives those that were scaled. */
enum { ALP_PLACES = 31, ALP_MULTIPLY = 32, ALP_SINGLE = 64, ALP_MOST_PLACES = 18 };

INLINE double alp_scale(uint8_t alp) {
    double scale = 1;
    for (int i = 0; i < (alp & ALP_PLACES); i++) scale *= 10;
    return scale;
}

INLINE double alp_value(int64_t digits, uint8_t alp, double scale) {
    double value = alp & ALP_MULTIPLY ? (double)digits * (1 / scale) : (double)digits / scale;
    return alp & ALP_SINGLE ? (float)value : value;
}

/* False if no digits give back exactly `value`. */
INLINE bool alp_digits(double value, uint8_t alp, double scale, int64_t *digits) {
    double scaled = value * scale;
    *digits =
        scaled > -0x1p51 && scaled < 0x1p51 ? (int64_t)(scaled + (scaled < 0 ? -0.5 : 0.5)) : 0;
    double back = alp_value(*digits, alp, scale);
    return load_64(&back) == load_64(&value);
}
