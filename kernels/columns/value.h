/* Single values, and the order on them. */
#pragma once

#include "runtime/base.h"

/* These match Kind in pystore/native/program.py. */
typedef enum { KIND_INTEGER, KIND_FLOAT, KIND_TEXT } Kind;

/* `number` orders values of every kind: it is an integer itself, a float's rank, or a text's
 * prefix key. Only texts need more than that to be told apart. */
typedef struct {
    bool null;
    int128 number;
    double real;
    Text text;
} Value;

/* The numbers from `least` to `greatest`, both included. */
typedef struct {
    int128 least, greatest;
} Span;

#define EVERY_NUMBER ((Span){INT128_LOWEST, INT128_HIGHEST})

INLINE bool span_fits_64(Span span) { return fits_64(span.least) && fits_64(span.greatest); }
INLINE uint128 span_width(Span span) { return (uint128)span.greatest - (uint128)span.least; }

INLINE Span span_union(Span a, Span b) {
    return (Span){MIN(a.least, b.least), MAX(a.greatest, b.greatest)};
}

#define INFINITY_BITS 0x7ff0000000000000

/* Orders as SQL does: the two zeros are equal, and every NaN is one value above infinity. */
INLINE int64_t float_rank(double value) {
    int64_t bits = load_64(&value), magnitude = bits & INT64_MAX;
    if (magnitude > INFINITY_BITS) return INFINITY_BITS + 1;
    return bits < 0 ? -magnitude : magnitude;
}

INLINE double float_of_rank(int64_t rank) {
    uint64_t bits = rank > INFINITY_BITS ? 0x7ff8000000000000
                    : rank < 0           ? -(uint64_t)rank | 1ull << 63
                                         : (uint64_t)rank;
    double value;
    memcpy(&value, &bits, 8);
    return value;
}

enum { PREFIX_BYTES = 15 };

/* A smaller key means a smaller text. Equal keys decide nothing. */
INLINE int128 prefix_key(Text text) {
    uint64_t high = text.size >= 8 ? load_64(text.bytes) : load_partial(text.bytes, text.size);
    uint64_t low = text.size > 8 ? load_partial(text.bytes + 8, MIN(text.size - 8, 7)) : 0;
    return ((uint128)__builtin_bswap64(high) << 64 | __builtin_bswap64(low)) >> 8;
}

INLINE Value integer_value(int128 number) { return (Value){.number = number}; }
INLINE Value float_value(double real) { return (Value){.number = float_rank(real), .real = real}; }
INLINE Value text_value(Text text) { return (Value){.number = prefix_key(text), .text = text}; }

/* Nulls come last. */
INLINE int value_compare(const Value *a, const Value *b) {
    if (a->null || b->null) return a->null - b->null;
    if (a->number != b->number) return a->number < b->number ? -1 : 1;
    return text_compare(a->text, b->text);
}
