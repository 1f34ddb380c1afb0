/* FSST (Boncz, Neumann and Leis): each byte of a compressed text stands for up to eight. */
#pragma once

#include "runtime/guard.h"

enum {
    FSST_ESCAPE = 255, /* the next byte stands for itself */
    FSST_SYMBOL_BYTES = 8,
    FSST_BUCKETS = 2048,
    FSST_LONGEST = 1 << 20, /* decoding reserves eight bytes a code, so longer texts stay plain */
};

/* This is the stored form. */
typedef struct {
    uint64_t symbols[256];
    uint8_t sizes[256];
} SymbolTable;

typedef struct {
    uint64_t symbol;
    uint8_t code, size, ignored_bits;
} FsstBucket;

/* Compression takes the longest symbol at each step, so equal texts compress equally. */
typedef struct {
    FsstBucket longer[FSST_BUCKETS]; /* by the first three bytes */
    FsstBucket pairs[FSST_BUCKETS];
    uint8_t singles[256];
} Compressor;

void fsst_train(const Text *sample, size_t count, SymbolTable *table);
bool fsst_is_sound(const SymbolTable *table);
void fsst_prepare(const SymbolTable *table, Compressor *compressor);

/* `out` has room for twice the text and one byte. With `open_ended`, stops before the first code
 * that could depend on what follows the text. Returns the size. */
size_t fsst_compress(const Compressor *compressor, Text text, bool open_ended, uint8_t *out);

/* Appends the decoded texts to `out`, and notes where each ends there. */
void fsst_decode(const SymbolTable *table, const Text *texts, size_t count, Buffer *out,
                 int64_t *ends);
