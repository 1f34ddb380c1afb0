#include "segment/fsst.h"

#include <stdlib.h>

#include "simd/simd.h"

enum { ROUNDS = 5, TOKENS = 512, BULK_CODES = 4096 };

INLINE size_t bucket_of(uint64_t word, int bytes) {
    return (uint32_t)((word & low_bits(bytes * 8)) * 0x9e3779b1) >>
           (32 - __builtin_ctz(FSST_BUCKETS));
}

static void clear_compressor(Compressor *compressor) {
    /* An empty bucket is too long to match. */
    for (size_t i = 0; i < FSST_BUCKETS; i++)
        compressor->longer[i] = compressor->pairs[i] = (FsstBucket){.size = 255};
    memset(compressor->singles, FSST_ESCAPE, 256);
}

/* False if the symbol's bucket is taken. */
static bool add_symbol(Compressor *compressor, uint64_t symbol, unsigned size, uint8_t code) {
    if (size == 1) {
        compressor->singles[symbol & 255] = code;
        return true;
    }
    FsstBucket *bucket = size == 2 ? &compressor->pairs[bucket_of(symbol, 2)]
                                   : &compressor->longer[bucket_of(symbol, 3)];
    if (bucket->size != 255) return false;
    *bucket = (FsstBucket){symbol, code, size, 64 - size * 8};
    return true;
}

void fsst_prepare(const SymbolTable *table, Compressor *compressor) {
    clear_compressor(compressor);
    for (int code = 0; code < FSST_ESCAPE; code++)
        if (table->sizes[code])
            add_symbol(compressor, table->symbols[code], table->sizes[code], code);
}

bool fsst_is_sound(const SymbolTable *table) {
    for (int code = 0; code < 256; code++)
        if (table->sizes[code] > FSST_SYMBOL_BYTES) return false;
    return true;
}

/* The code of the longest symbol that `word` starts with, plus 256 times its size. */
INLINE unsigned longest_symbol(const Compressor *compressor, uint64_t word, size_t left) {
    const FsstBucket *longer = &compressor->longer[bucket_of(word, 3)],
                     *pair = &compressor->pairs[bucket_of(word, 2)];
    unsigned found = compressor->singles[word & 255] | 256;
    unsigned pair_fits = -(unsigned)((pair->symbol == (uint16_t)word) & (pair->size <= left));
    found ^= (found ^ (pair->code | pair->size << 8)) & pair_fits;
    unsigned longer_fits = -(unsigned)((longer->symbol == (word & ~0ull >> longer->ignored_bits)) &
                                       (longer->size <= left));
    return found ^ ((found ^ (longer->code | longer->size << 8)) & longer_fits);
}

INLINE unsigned next_symbol(const Compressor *compressor, Text text, size_t at) {
    size_t left = text.size - at;
    if (left >= 8) return longest_symbol(compressor, load_64(text.bytes + at), 8);
    uint64_t word = text.size >= 8 ? load_64(text.bytes + text.size - 8) >> (8 - left) * 8
                                   : load_partial(text.bytes + at, left);
    return longest_symbol(compressor, word, left);
}

size_t fsst_compress(const Compressor *compressor, Text text, bool open_ended, uint8_t *out) {
    size_t size = 0,
           stop = !open_ended ? text.size : text.size - MIN(text.size, FSST_SYMBOL_BYTES - 1);
    for (size_t at = 0; at < stop;) {
        unsigned found = next_symbol(compressor, text, at);
        out[size] = found;
        out[size + 1] = text.bytes[at];
        size += 1 + ((uint8_t)found == FSST_ESCAPE);
        at += found >> 8;
    }
    return size;
}

/* Training counts tokens: a code, or 256 plus a byte that has none. */
typedef struct {
    uint32_t singles[TOKENS];
    uint16_t pairs[TOKENS][TOKENS];
} Counts;

typedef struct {
    uint64_t symbol;
    uint32_t gain, size;
} Candidate;

static void count_tokens(const Compressor *compressor, Text text, Counts *counts) {
    for (size_t at = 0, previous = TOKENS; at < text.size;) {
        unsigned found = next_symbol(compressor, text, at), byte = 256 + text.bytes[at];
        size_t token = (uint8_t)found == FSST_ESCAPE ? byte : (uint8_t)found;
        counts->singles[token]++;
        /* The first byte alone stays a candidate, so that a bad early choice can be undone. */
        if (found >> 8 > 1) counts->singles[byte]++;
        if (previous < TOKENS && counts->pairs[previous][token] < UINT16_MAX)
            counts->pairs[previous][token]++;
        previous = token;
        at += found >> 8;
    }
}

static Candidate token_symbol(const SymbolTable *table, size_t token) {
    return token < 256 ? (Candidate){table->symbols[token], 0, table->sizes[token]}
                       : (Candidate){token - 256, 0, 1};
}

static int by_symbol(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    return a->size != b->size ? (int)b->size - (int)a->size
                              : (a->symbol > b->symbol) - (a->symbol < b->symbol);
}

static int by_gain(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    return a->gain != b->gain ? (a->gain < b->gain) - (a->gain > b->gain) : by_symbol(a, b);
}

/* Lists each symbol seen, and with `extend` each that two neighbours would make, best first. */
static size_t rank_candidates(const SymbolTable *table, const Counts *counts, bool extend,
                              Buffer *list) {
    list->size = 0;
    buffer_reserve(list, sizeof(Candidate));
    for (size_t token = 0; token < TOKENS; token++) {
        if (!counts->singles[token]) continue;
        Candidate first = token_symbol(table, token);
        /* A byte without a symbol costs two, and a mispredicted branch when it is decoded. */
        first.gain = counts->singles[token] * (first.size == 1 ? 8 : first.size);
        *PUSH(list, Candidate) = first;
        for (size_t next = 0; extend && first.size < FSST_SYMBOL_BYTES && next < TOKENS; next++) {
            if (counts->pairs[token][next] < 3) continue;
            Candidate second = token_symbol(table, next);
            uint32_t size = MIN(first.size + second.size, FSST_SYMBOL_BYTES);
            *PUSH(list, Candidate) = (Candidate){first.symbol | second.symbol << first.size * 8,
                                                 counts->pairs[token][next] * size, size};
        }
    }
    Candidate *candidates = (Candidate *)list->bytes;
    size_t count = list->size / sizeof(Candidate), distinct = 0;
    qsort(candidates, count, sizeof(Candidate), by_symbol);
    for (size_t i = 0; i < count; i++) {
        if (distinct && !by_symbol(&candidates[distinct - 1], &candidates[i]))
            candidates[distinct - 1].gain += candidates[i].gain;
        else candidates[distinct++] = candidates[i];
    }
    qsort(candidates, distinct, sizeof(Candidate), by_gain);
    return distinct;
}

void fsst_train(const Text *sample, size_t count, SymbolTable *table) {
    Compressor *compressor = ALLOC(scratch_heap(), Compressor, 1);
    Counts *counts = ALLOC(scratch_heap(), Counts, 1);
    Buffer list = {scratch_heap()};
    *table = (SymbolTable){0};
    clear_compressor(compressor);
    for (int round = 0; round <= ROUNDS; round++) {
        memset(counts, 0, sizeof *counts);
        for (size_t i = 0; i < count; i++) count_tokens(compressor, sample[i], counts);
        size_t ranked = rank_candidates(table, counts, round < ROUNDS, &list);
        *table = (SymbolTable){0};
        clear_compressor(compressor);
        for (size_t i = 0, code = 0; i < ranked && code < FSST_ESCAPE; i++) {
            Candidate candidate = ((Candidate *)list.bytes)[i];
            if (!add_symbol(compressor, candidate.symbol, candidate.size, code)) continue;
            table->symbols[code] = candidate.symbol;
            table->sizes[code++] = candidate.size;
        }
    }
}

/* Decodes `count` codes to `out + at`. If given, `places` gets where each code's bytes start. */
INLINE size_t decode_codes(const SymbolTable *table, const uint8_t *codes, size_t count,
                           uint8_t *restrict out, size_t at, uint32_t *restrict places) {
    size_t i = 0;
    while (i < count) {
        for (; i + 8 <= count; i += 8) {
            uint64_t eight = load_64(codes + i);
            if ((~eight - 0x0101010101010101) & eight & 0x8080808080808080) break;
            UNROLL_BY(8)
            for (size_t k = 0; k < 8; k++) {
                uint8_t code = eight >> k * 8;
                if (places) places[i + k] = at;
                store_64(out + at, table->symbols[code]);
                at += table->sizes[code];
            }
        }
        for (; i < count && codes[i] != FSST_ESCAPE; i++) {
            if (places) places[i] = at;
            store_64(out + at, table->symbols[codes[i]]);
            at += table->sizes[codes[i]];
        }
        if (i == count) break;
        if (places) places[i] = places[i + 1] = at;
        out[at++] = codes[i + 1];
        i += 2;
    }
    if (places) places[count] = at;
    return at;
}

void fsst_decode(const SymbolTable *table, const Text *texts, size_t count, Buffer *out,
                 int64_t *ends) {
    /* Texts are decoded in stretches, since a loop for each would be mispredicted at each end. */
    uint8_t joined[BULK_CODES + SLACK];
    uint32_t places[BULK_CODES + 2];
    for (size_t from = 0, to; from < count; from = to) {
        size_t codes = texts[from].size;
        uintptr_t gaps = 0;
        for (to = from + 1; to < count && codes + texts[to].size <= BULK_CODES;
             codes += texts[to++].size)
            gaps |= (uintptr_t)texts[to].bytes - (uintptr_t)texts[from].bytes - codes;
        uint8_t *bytes = buffer_reserve(out, codes * FSST_SYMBOL_BYTES);
        if (to == from + 1) {
            ends[from] = out->size += decode_codes(table, texts[from].bytes, codes, bytes, 0, NULL);
            continue;
        }
        if (gaps) simd->copy_texts(texts + from, to - from, joined, 0, ends + from);
        size_t size =
            decode_codes(table, gaps ? joined : texts[from].bytes, codes, bytes, 0, places);
        for (size_t i = from, end = 0, before = out->size; i < to; i++)
            ends[i] = before + places[end += texts[i].size];
        out->size += size;
    }
}
