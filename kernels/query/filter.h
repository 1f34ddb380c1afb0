/* Runs a tree of tests on a page: zones first, then indexes, then the rows that are left. */
#pragma once

#include "query/test.h"

typedef struct {
    uint64_t rows_in, rows_out, pruned_by_index;
} ClauseStats;

typedef struct {
    Test test;
    int child_count, *children; /* in the order they run */
    Match part_match, page_match;
    bool indexed;
    double cost;
    ClauseStats stats, judged; /* `judged` is as of the last reordering */
} ClauseRun;

typedef struct {
    const Filter *filter;
    Evaluator evaluator;
    ClauseRun *clauses;
    bool stays_local; /* only zones will be asked, so no dictionary is worth fetching */
} FilterRun;

void filter_init(FilterRun *run, Heap *heap, const Filter *filter, Access *accesses);

/* Binds to a part of which `rows` will be tested. With no rows it only looks at the part's bounds.
 */
Match filter_bind(FilterRun *run, const Part *part, size_t rows);

/* For each page, call these three in turn. The last two take the count of rows in the mask, and
 * return how many they leave. */
Match filter_match_page(FilterRun *run, size_t page);
size_t filter_keep_by_indexes(FilterRun *run, size_t page, uint64_t *mask, size_t count);
size_t filter_keep(FilterRun *run, size_t page, uint64_t *mask, size_t count);

/* Lists the part's pages that have live rows and that zones leave. Returns how many. */
size_t filter_candidate_pages(const Filter *filter, const Part *part, uint32_t *pages);

/* Moves tests that have proved cheap for what they reject ahead of the others. */
void filter_reorder(FilterRun *run);

typedef struct {
    const Part *part;
    uint32_t start, stop;
} Stretch;

/* Appends the stretches of the bound part that the filter's tests on leading key columns leave. */
void filter_key_stretches(FilterRun *run, const int *key, int key_count, Buffer *stretches);
