/* Finds rows by their whole key. */
#pragma once

#include "query/part.h"

/* The position of the part in which the key is live, or -1. */
int32_t lookup_key(const Source *source, const Value *key, Vector *spare, uint32_t *row);
void lookup_keys(const Source *source, const Table *keys, int threads, int32_t *positions,
                 uint32_t *rows);

/* One value. A text lasts until `spare` is used again. */
Value lookup_value(const Source *source, int32_t position, uint32_t row, int field, Vector *spare);
