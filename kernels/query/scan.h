/* One run of a plan, from the source to tables of results. */
#pragma once

#include "query/pass.h"

/* Zero it, fill in what the caller gives, and release `heap` afterwards. It must not move. */
typedef struct {
    /* Given by the caller: of `first`, all but `sink` and `limit`. */
    Pass first;
    size_t limit, offset;
    Budget budget;

    Heap heap, *piece_heap;
    Source groups;
    Pass second, *last;
    bool done;
    size_t position; /* rows produced so far, the offset included */
} Scan;

/* Computes the next rows: about `piece_bytes` of them, or all if that is 0, which may not change
 * between calls. Rows `start` to `stop` of `out` are the result, and last until the next call. */
void scan_next(Scan *scan, size_t piece_bytes, Table *out, size_t *start, size_t *stop);

/* The arrays are the caller's: one item for each clause, field and part. */
typedef struct {
    RowCounts rows;
    ClauseStats *clauses;
    Access *accesses;
    uint8_t *parts_read;
} Figures;

/* Adds up what the workers have done to the source so far. Without workers it changes nothing. */
void scan_tally(const Scan *scan, Figures *figures);
