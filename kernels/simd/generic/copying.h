/* Dictionary decoding and batch copies. */
#pragma once

static void decode_entries(const int64_t *entries, const int64_t *codes, size_t count,
                           int64_t *out) {
    size_t i = 0;
    UNROLL
    for (; i + WORD_LANES <= count; i += WORD_LANES)
        vec_store(out + i, vec_gather(entries, codes + i), 64);
    for (; i < count; i++) out[i] = entries[codes[i]];
}

static void pick(const int64_t *values, const uint32_t *rows, size_t count, int64_t *out) {
    size_t i = 0;
    UNROLL
    for (; i + WORD_LANES <= count; i += WORD_LANES)
        vec_store(out + i, vec_pick(values, rows + i), 64);
    for (; i < count; i++) out[i] = values[rows[i] % VECTOR_ROWS];
}

/* Copies 32 bytes at a time whatever the size: the next text overwrites the excess. */
static void copy_texts(const Text *texts, size_t count, uint8_t *bytes, size_t at, int64_t *ends) {
    for (size_t i = 0; i < count; i++) {
        Text text = texts[i];
        size_t done = 0;
        do {
            UNROLL
            for (int k = 0; k < 32; k += vec_bytes(64))
                vec_store(bytes + at + done + k, vec_load(text.bytes + done + k, 64), 64);
        } while ((done += 32) < text.size);
        ends[i] = at += text.size;
    }
}

INLINE void truncate_lanes(const int64_t *values, size_t count, uint8_t *out, int bits) {
    UNROLL
    for (size_t i = 0; i < count; i += WORD_LANES)
        vec_store_truncated(out + i * (bits / 8), vec_load(values + i, 64), bits);
}

static void truncate_values(const int64_t *values, size_t count, unsigned bytes, void *out) {
    FOR_LANES(bytes * 8, truncate_lanes, values, count, out)
}
