#include "query/scan.h"

static void begin(Scan *scan, size_t piece_bytes) {
    Pass *first = &scan->first, *last = first;
    const Plan *plan = first->plan;
    scan->piece_heap = heap_child(&scan->heap);
    /* Groups and sorts are working memory. Rows on their way out are the caller's. */
    Heap *working = heap_child(&scan->heap);
    working->budget = &scan->budget;
    if (plan->grouping) {
        scan->second = (Pass){&scan->groups, &plan->having, plan, .threads = first->threads};
        first->sink = SINK_GROUPS;
        first->limit = NO_LIMIT;
        pass_plan(first, working, 0);
        pass_run(first);
        scan->groups = groups_finish(&first->groups, working);
        last = &scan->second;
    }
    last->sink = plan->order_count ? SINK_RANKING : SINK_ROWS;
    last->limit = scan->limit > NO_LIMIT - 1 - scan->offset ? NO_LIMIT
                  : scan->limit                             ? scan->limit + scan->offset
                                                            : 0;
    pass_plan(last, plan->order_count ? working : &scan->heap, piece_bytes);
    scan->last = last;
}

void scan_next(Scan *scan, size_t piece_bytes, Table *out, size_t *start, size_t *stop) {
    if (!scan->last) begin(scan, piece_bytes);
    Pass *last = scan->last;
    heap_release(scan->piece_heap);
    pass_run(last);
    scan->done = pass_is_done(last);
    if (last->sink == SINK_RANKING) {
        Table collected;
        pass_drain(last, last->heap, &collected);
        /* The sort's own words, and a second copy of the rows. */
        size_t needed = (size_t)collected.rows * SORT_BYTES_PER_ROW +
                        (last->limit == NO_LIMIT ? last->bytes_collected : 0);
        budget_require(&scan->budget, needed);
        ranking_finish(&last->ranking, scan->piece_heap, last->source, &collected, scan->offset,
                       last->threads, out);
        *start = 0;
        *stop = out->rows;
        return;
    }
    pass_drain(last, scan->piece_heap, out);
    *stop = MIN(out->rows, last->limit - scan->position);
    *start = MIN(*stop, scan->offset - MIN(scan->offset, scan->position));
    scan->position += *stop;
}

void scan_tally(const Scan *scan, Figures *figures) {
    const Pass *pass = &scan->first;
    if (!pass->workers) return;
    int clauses = pass->filter->count, fields = pass->source->field_count;
    RowCounts *rows = memset(&figures->rows, 0, sizeof *rows);
    memset(figures->clauses, 0, clauses * sizeof(ClauseStats));
    memset(figures->accesses, 0, fields * sizeof(Access));
    memcpy(figures->parts_read, pass->read_by_part, pass->source->part_count);
    for (const Worker *worker = pass->workers; worker < pass->workers + pass->threads; worker++) {
        if (!worker->started) continue;
        rows->rows_scanned += worker->counts.rows_scanned;
        rows->rows_passed += worker->counts.rows_passed;
        rows->pruned_by_key += worker->counts.pruned_by_key;
        rows->pruned_by_zones += worker->counts.pruned_by_zones;
        rows->pruned_by_indexes += worker->counts.pruned_by_indexes;
        for (int i = 0; i < clauses; i++) {
            figures->clauses[i].rows_in += worker->filter.clauses[i].stats.rows_in;
            figures->clauses[i].rows_out += worker->filter.clauses[i].stats.rows_out;
            figures->clauses[i].pruned_by_index += worker->filter.clauses[i].stats.pruned_by_index;
        }
        for (int i = 0; i < fields; i++) {
            figures->accesses[i].gathered += worker->accesses[i].gathered;
            figures->accesses[i].decoded += worker->accesses[i].decoded;
        }
    }
}
