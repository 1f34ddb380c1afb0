/* Tables in and out through the Arrow C data interface, whose specification fixes these structs. */
#pragma once

#include "columns/table.h"

typedef struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
} ArrowSchema;

typedef struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
} ArrowArray;

typedef struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, ArrowSchema *);
    int (*get_next)(struct ArrowArrayStream *, ArrowArray *);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
} ArrowArrayStream;

/* Fails on a type that the kernels do not know. */
Layout arrow_layout(const ArrowSchema *type);

/* A table that borrows its buffers. Zero-initialise it, and release it even if importing fails. */
typedef struct {
    Table table;
    Heap heap;
    ArrowSchema schema;
    Buffer batches;
} ArrowTable;

void arrow_import(ArrowTable *imported, ArrowArrayStream *stream);
void arrow_release(ArrowTable *imported);

/* Exports a chunk that builders made as a record batch, which takes its buffers off their heap. */
void arrow_export(const Table *table, size_t chunk, ArrowArray *out);
