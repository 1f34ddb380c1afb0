/* Bloom indexes and hash partitions store these results, so they are part of the format. */
#pragma once

#include "runtime/base.h"

INLINE uint64_t hash_fold(uint64_t a, uint64_t b) {
    uint128 product = (uint128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

INLINE uint64_t hash_add(uint64_t hash, uint64_t word) {
    return hash_fold(hash ^ word ^ 0x243f6a8885a308d3, 0x9e3779b97f4a7c15);
}

INLINE uint64_t hash_number(int128 number) {
    return hash_add(hash_add(0, (uint64_t)number), (uint64_t)(number >> 64));
}

INLINE uint64_t hash_text(Text text) {
    uint64_t hash = hash_add(0, text.size);
    if (text.size < 8) return hash_add(hash_add(hash, load_partial(text.bytes, text.size)), 0);
    for (size_t at = 0; at + 8 < text.size; at += 8)
        hash = hash_add(hash, load_64(text.bytes + at));
    return hash_add(hash_add(hash, load_64(text.bytes + text.size - 8)), 0);
}
