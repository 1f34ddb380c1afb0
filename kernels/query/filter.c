#include "query/filter.h"

#include "simd/simd.h"

void filter_init(FilterRun *run, Heap *heap, const Filter *filter, Access *accesses) {
    run->filter = filter;
    if (!filter->count) return;
    evaluator_init(&run->evaluator, heap, &filter->program, accesses);
    run->clauses = NEW(heap, ClauseRun, filter->count);
    int *children = ALLOC(heap, int, filter->count);
    for (int id = 0; id < filter->count; id++) {
        ClauseRun *clause = &run->clauses[id];
        test_init(&clause->test, &filter->clauses[id], &run->evaluator);
        clause->children = children;
        for (int child = id + 1; child < id + filter->clauses[id].size;
             child += filter->clauses[child].size)
            children[clause->child_count++] = child;
        children += clause->child_count;
    }
}

static ClauseType type_of(const ClauseRun *clause) { return clause->test.clause->type; }

/* The match of a child that settles its parent, and the match that leaves it as it is. */
static Match settling(const ClauseRun *parent) {
    return type_of(parent) == CLAUSE_ALL ? MATCH_NONE : MATCH_ALL;
}
static Match neutral(const ClauseRun *parent) { return MATCH_ALL - settling(parent); }

static Match join(const ClauseRun *parent, Match so_far, Match child) {
    return child == neutral(parent) ? so_far : child;
}

static Match bind_clause(FilterRun *run, ClauseRun *clause, size_t rows) {
    if (type_of(clause) == CLAUSE_TEST) {
        Match match = rows ? test_prepare(&clause->test, rows, !run->stays_local)
                           : test_match_bounds(&clause->test);
        clause->indexed = match == MATCH_SOME && clause->test.index;
        clause->cost = rows && match == MATCH_SOME ? test_cost(&clause->test) : 0;
        return clause->part_match = match;
    }
    Match match = neutral(clause);
    clause->indexed = false;
    clause->cost = 0;
    for (int i = 0; i < clause->child_count && match != settling(clause); i++) {
        ClauseRun *child = &run->clauses[clause->children[i]];
        match = join(clause, match, bind_clause(run, child, rows));
        clause->indexed |= child->indexed;
        clause->cost += child->cost;
    }
    return clause->part_match = match;
}

Match filter_bind(FilterRun *run, const Part *part, size_t rows) {
    if (!run->filter->count) return MATCH_ALL;
    evaluator_bind(&run->evaluator, part);
    return bind_clause(run, run->clauses, rows);
}

static Match match_page(FilterRun *run, ClauseRun *clause, size_t page) {
    if (clause->part_match != MATCH_SOME) return clause->page_match = clause->part_match;
    if (type_of(clause) == CLAUSE_TEST)
        return clause->page_match = test_match_page(&clause->test, page);
    Match match = neutral(clause);
    for (int i = 0; i < clause->child_count && match != settling(clause); i++)
        match = join(clause, match, match_page(run, &run->clauses[clause->children[i]], page));
    return clause->page_match = match;
}

Match filter_match_page(FilterRun *run, size_t page) {
    return run->filter->count ? match_page(run, run->clauses, page) : MATCH_ALL;
}

size_t filter_candidate_pages(const Filter *filter, const Part *part, uint32_t *pages) {
    FilterRun run = {.stays_local = true};
    filter_init(&run, scratch_heap(), filter, NULL);
    filter_bind(&run, part, part->rows);
    size_t count = 0;
    for (size_t page = 0; page * PAGE_ROWS < part->rows; page++) {
        bool live = !part->dead || simd->mask_count(part->dead + page * PAGE_WORDS, PAGE_WORDS) <
                                       rows_in_page(part, page);
        if (live && filter_match_page(&run, page)) pages[count++] = page;
    }
    return count;
}

static size_t keep(FilterRun *run, ClauseRun *clause, size_t page, uint64_t *mask, size_t count,
                   bool by_index);

/* Each child sees only the rows that no earlier one has passed. */
static size_t keep_any(FilterRun *run, ClauseRun *clause, size_t page, uint64_t *mask, size_t count,
                       bool by_index) {
    uint64_t left[PAGE_WORDS], passed[PAGE_WORDS];
    size_t undecided = count;
    memcpy(left, mask, sizeof left);
    for (int i = 0; i < clause->child_count && undecided; i++) {
        memcpy(passed, left, sizeof left);
        undecided -=
            keep(run, &run->clauses[clause->children[i]], page, passed, undecided, by_index);
        simd->mask_clear(left, passed, PAGE_WORDS);
    }
    simd->mask_clear(mask, left, PAGE_WORDS);
    return count - undecided;
}

static size_t keep(FilterRun *run, ClauseRun *clause, size_t page, uint64_t *mask, size_t count,
                   bool by_index) {
    size_t kept = count;
    if (clause->page_match == MATCH_NONE) {
        memset(mask, kept = 0, PAGE_WORDS * 8);
    } else if (clause->page_match == MATCH_ALL || (by_index && !clause->indexed)) {
    } else if (type_of(clause) == CLAUSE_TEST) {
        if (by_index) test_keep_by_index(&clause->test, page, mask);
        else test_keep(&clause->test, page, mask, count);
        kept = simd->mask_count(mask, PAGE_WORDS);
        if (by_index) clause->stats.pruned_by_index += count - kept;
        if (by_index && !kept) clause->page_match = MATCH_NONE;
    } else if (type_of(clause) == CLAUSE_ANY) {
        kept = keep_any(run, clause, page, mask, count, by_index);
    } else {
        for (int i = 0; i < clause->child_count && kept; i++)
            kept = keep(run, &run->clauses[clause->children[i]], page, mask, kept, by_index);
    }
    if (!by_index) clause->stats.rows_in += count, clause->stats.rows_out += kept;
    return kept;
}

size_t filter_keep_by_indexes(FilterRun *run, size_t page, uint64_t *mask, size_t count) {
    return run->filter->count && count && run->clauses->indexed
               ? keep(run, run->clauses, page, mask, count, true)
               : count;
}

size_t filter_keep(FilterRun *run, size_t page, uint64_t *mask, size_t count) {
    return run->filter->count && count ? keep(run, run->clauses, page, mask, count, false) : count;
}

/* Cost for each row rejected since the last reordering; 0 if it saw too few rows to say. */
static double price(const ClauseRun *clause) {
    double in = clause->stats.rows_in - clause->judged.rows_in,
           out = clause->stats.rows_out - clause->judged.rows_out;
    return in < 256 ? 0 : clause->cost * in / (in - out + 1);
}

void filter_reorder(FilterRun *run) {
    for (int id = 0; id < run->filter->count; id++) {
        ClauseRun *clause = &run->clauses[id];
        /* A test that can fail stays behind those written before it, which may be its guard. */
        bool fallible = false;
        for (int below = id; below < id + clause->test.clause->size; below++)
            fallible |= type_of(&run->clauses[below]) == CLAUSE_TEST &&
                        run->evaluator.slots[run->filter->clauses[below].node].bounds.fallible;
        for (int i = 1; type_of(clause) == CLAUSE_ALL && !fallible && i < clause->child_count;
             i++) {
            int *pair = &clause->children[i - 1], first = pair[0];
            double later = price(&run->clauses[pair[1]]);
            if (later && later * 2 < price(&run->clauses[first]))
                pair[0] = pair[1], pair[1] = first;
        }
        clause->judged = clause->stats;
    }
}
