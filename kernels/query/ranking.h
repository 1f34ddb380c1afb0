/* ORDER BY. With a limit, each worker keeps only its best rows' keys and addresses, and the worst
 * of those becomes a filter that the rest must beat. */
#pragma once

#include "query/collect.h"
#include "query/filter.h"

#define NO_LIMIT SIZE_MAX

typedef struct {
    const Plan *plan;
    size_t limit; /* the offset included */
    /* With a limit: the keys, the task, the part and the row. Without: the outputs, then the keys.
     */
    Projection collected;
    SortKey *keys;
    int key_count;
} Ranking;

/* `parts` ends with NULL. */
void ranking_init(Ranking *ranking, Heap *heap, const Plan *plan, const Part *const *parts,
                  size_t limit);

typedef struct {
    const Ranking *ranking;
    Collector *collector;
    size_t held;
    Table best;
    Heap *heaps[2]; /* `best` is on the first */

    FilterRun bar; /* has no clauses until `limit` rows are held */
    Filter bar_filter;
    Clause bar_clause;
    Span bar_span;
    TextRange bar_range;
} Contest;

void contest_init(Contest *contest, const Ranking *ranking, Collector *collector, Access *accesses);
/* Drops the rows that cannot win, if they are many. True if that raised the bar. */
bool contest_trim(Contest *contest);

/* The outputs in order, from `rows`, which has what the workers collected. */
void ranking_finish(const Ranking *ranking, Heap *heap, const Source *source, const Table *rows,
                    size_t offset, int threads, Table *out);
