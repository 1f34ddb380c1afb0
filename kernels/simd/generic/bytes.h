/* Kernels on runs of bytes. */
#pragma once

/* Looks for the needle's first and last bytes together, which leaves few places to compare. */
static const uint8_t *find(Text text, Text needle) {
    if (needle.size > text.size) return NULL;
    const size_t places = text.size - needle.size + 1, last = needle.size - 1;
    const vec head = vec_splat(needle.bytes[0], 8), tail = vec_splat(needle.bytes[last], 8);
    size_t at = 0;
    for (; at + vec_bytes(8) <= places; at += vec_bytes(8)) {
        vec heads = vec_equal(vec_load(text.bytes + at, 8), head, 8);
        vec tails = vec_equal(vec_load(text.bytes + at + last, 8), tail, 8);
        for (uint64_t hits = vec_byte_mask(vec_and(heads, tails)); hits; hits &= hits - 1) {
            const uint8_t *place = text.bytes + at + __builtin_ctzll(hits) / BYTE_MASK_BITS;
            if (!memcmp(place, needle.bytes, last)) return place;
        }
    }
    for (; at < places; at++)
        if (text.bytes[at] == needle.bytes[0] &&
            !memcmp(text.bytes + at, needle.bytes, needle.size))
            return text.bytes + at;
    return NULL;
}

static uint32_t checksum(const uint8_t *bytes, size_t size) {
    uint32_t crc = ~0u;
    size_t at = 0;
    UNROLL
    for (; at + 8 <= size; at += 8) crc = crc_word(crc, load_64(bytes + at));
    for (; at < size; at++) crc = crc_byte(crc, bytes[at]);
    return ~crc;
}
