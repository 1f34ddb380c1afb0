#include "query/states.h"

#include "simd/simd.h"

/* Sums and counts that share one pass over a batch. */
enum { MOST_FUSED = 6 };

typedef struct {
    uint8_t *bytes; /* NULL until there is a value */
    uint32_t size, capacity;
} KeptText;

static Bounds sum_bounds(Bounds values, size_t rows) {
    Bounds sum = {EVERY_NUMBER, true};
    int128 least, greatest;
    if (!compute_integer(OP_MULTIPLY, MIN(values.span.least, 0), rows, &least) &&
        !compute_integer(OP_MULTIPLY, MAX(values.span.greatest, 0), rows, &greatest))
        sum.span = (Span){least, greatest};
    return sum;
}

static int plan_state(States *states, const Evaluator *whole, Aggregate wanted, size_t rows) {
    Bounds values = wanted.node < 0 ? (Bounds){0} : whole->slots[wanted.node].bounds;
    wanted.distinct &= wanted.function == FUNCTION_COUNT || wanted.function == FUNCTION_SUM;
    if (wanted.function == FUNCTION_COUNT && !wanted.distinct && !values.nullable &&
        !values.fallible)
        wanted.node = -1;
    for (int i = 0; i < states->count; i++) {
        const State *state = &states->states[i];
        if (state->function == wanted.function && state->node == wanted.node &&
            state->distinct == wanted.distinct)
            return i;
    }
    State state = {wanted.function, wanted.node, wanted.distinct, FORM_NARROW, {{0, rows}}};
    if (wanted.function != FUNCTION_COUNT) {
        Kind kind = whole->program->nodes[wanted.node].kind;
        state.counted_by =
            states
                ->states[plan_state(
                    states, whole, (Aggregate){FUNCTION_COUNT, wanted.node, wanted.distinct}, rows)]
                .offset;
        state.bounds = wanted.function != FUNCTION_SUM ? (Bounds){values.span, true}
                       : kind == KIND_INTEGER          ? sum_bounds(values, rows)
                                                       : (Bounds){EVERY_NUMBER, true};
        state.form = form_of(kind, state.bounds.span);
    }
    state.offset = states->stride;
    states->stride += form_bytes(state.form) / 8;
    states->states[states->count] = state;
    return states->count++;
}

void states_plan(States *states, Heap *heap, const Grouping *grouping, const Evaluator *whole,
                 size_t key_words, size_t rows) {
    int count = grouping->aggregate_count;
    *states = (States){0, ALLOC(heap, State, 2 * count), ALLOC(heap, int, count), key_words};
    for (int i = 0; i < count; i++)
        states->of_aggregate[i] = plan_state(states, whole, grouping->aggregates[i], rows);
    states->blank = NEW(heap, uint64_t, states->stride);
    for (const State *state = states->states; state < states->states + states->count; state++) {
        if (state->function < FUNCTION_MIN || state->form == FORM_TEXT) continue;
        bool least = state->function == FUNCTION_MIN;
        if (state->form == FORM_WIDE)
            memcpy(states->blank + state->offset, &(int128){least ? INT128_HIGHEST : INT128_LOWEST},
                   16);
        else states->blank[state->offset] = least ? INT64_MAX : INT64_MIN;
    }
}

INLINE int128 wide_at(const uint64_t *words) {
    int128 value;
    memcpy(&value, words, 16);
    return value;
}

INLINE void add_wide(uint64_t *words, int128 value) {
    __int128 sum;
    if (UNLIKELY(__builtin_add_overflow(wide_at(words), value, &sum)))
        fail(FAIL_QUERY, "a sum overflows 128 bits");
    memcpy(words, &sum, 16);
}

INLINE void add_real(uint64_t *word, double value) {
    double sum;
    memcpy(&sum, word, 8);
    sum += value;
    memcpy(word, &sum, 8);
}

INLINE void keep_narrow(uint64_t *word, int64_t value, bool least) {
    *word = least ? MIN((int64_t)*word, value) : MAX((int64_t)*word, value);
}

INLINE void keep_wide(uint64_t *words, int128 value, bool least) {
    if (least ? value < wide_at(words) : value > wide_at(words)) memcpy(words, &value, 16);
}

INLINE KeptText kept_text(const uint64_t *words) {
    KeptText kept;
    memcpy(&kept, words, sizeof kept);
    return kept;
}

INLINE bool text_beats(Text text, KeptText kept, bool least) {
    if (!kept.bytes) return true;
    int order = text_compare(text, (Text){kept.bytes, kept.size});
    return least ? order < 0 : order > 0;
}

static void keep_text(uint64_t *words, Text text, bool least, Arena *arena) {
    KeptText kept = kept_text(words);
    if (!text_beats(text, kept, least)) return;
    if (!kept.bytes || text.size > kept.capacity)
        kept.bytes = arena_alloc(arena, kept.capacity = MAX(text.size, 2 * (size_t)kept.capacity));
    if ((kept.size = text.size)) memcpy(kept.bytes, text.bytes, text.size);
    memcpy(words, &kept, sizeof kept);
}

/* Narrow sums wait here to be added in one pass, in which their stores overlap. */
typedef struct {
    const Targets *targets;
    size_t stride;
    int count, offsets[MOST_FUSED], rows_offset;
    const int64_t *inputs[MOST_FUSED];
    int64_t masked[MOST_FUSED][VECTOR_ROWS];
} Fused;

INLINE void add_fused_as(const Fused *fused, int inputs, bool counts_rows) {
    const uint32_t *ids = fused->targets->ids;
    const size_t stride = fused->stride, count = fused->targets->count;
    uint64_t *columns[MOST_FUSED], *rows = fused->targets->groups + fused->rows_offset;
    const int64_t *values[MOST_FUSED];
    for (int k = 0; k < inputs; k++)
        columns[k] = fused->targets->groups + fused->offsets[k], values[k] = fused->inputs[k];
    EACH(i) {
        size_t at = ids[i] * stride;
        if (counts_rows) rows[at]++;
        UNROLL_BY(8)
        for (int k = 0; k < inputs; k++) columns[k][at] += values[k][i];
    }
}

static void add_fused(Fused *fused) {
    const Targets *targets = fused->targets;
    bool counts_rows = fused->rows_offset >= 0;
    if (!targets->ids) {
        if (counts_rows) targets->groups[fused->rows_offset] += targets->count;
        for (int k = 0; k < fused->count; k++)
            targets->groups[fused->offsets[k]] += simd->sum(fused->inputs[k], targets->count);
    } else if (counts_rows || fused->count) {
#define CASE(inputs)                                                                               \
    case inputs:                                                                                   \
        counts_rows ? add_fused_as(fused, inputs, true) : add_fused_as(fused, inputs, false);      \
        break
        switch (fused->count) {
            CASE(0);
            CASE(1);
            CASE(2);
            CASE(3);
            CASE(4);
            CASE(5);
            CASE(6);
        }
#undef CASE
    }
    fused->count = 0;
    fused->rows_offset = -1;
}

static void fuse(Fused *fused, const State *state, const Vector *values) {
    size_t count = fused->targets->count;
    if (!values) {
        fused->rows_offset = state->offset;
        return;
    }
    if (fused->count == MOST_FUSED) add_fused(fused);
    int64_t *restrict masked = fused->masked[fused->count];
    const int64_t *input = masked;
    if (state->function == FUNCTION_COUNT)
        EACH(i) masked[i] = !flag_at(values, i);
    else if (values->form == FORM_WIDE)
        EACH(i) masked[i] = flag_at(values, i) ? 0 : (int64_t)values->wide[i];
    else if (values->flagged)
        EACH(i) masked[i] = values->narrow[i] & ((int64_t)values->flags[i] - 1);
    else input = values->narrow;
    fused->inputs[fused->count] = input;
    fused->offsets[fused->count++] = state->offset;
}

/* One group takes the whole batch, so it can be reduced first. False if it must go row by row. */
static bool reduce(const State *state, const Vector *values, size_t count, uint64_t *words) {
    bool least = state->function == FUNCTION_MIN;
    union {
        int64_t narrow[VECTOR_ROWS];
        double real[VECTOR_ROWS];
    } masked;
    if (state->function == FUNCTION_SUM && values->form == FORM_FLOAT) {
        if (values->flagged)
            EACH(i) masked.narrow[i] = values->narrow[i] & ((int64_t)values->flags[i] - 1);
        add_real(words, simd->sum_floats(values->flagged ? masked.real : values->real, count));
    } else if (state->function == FUNCTION_SUM && values->form == FORM_NARROW) {
        int128 sum = 0;
        EACH(i) sum += flag_at(values, i) ? 0 : values->narrow[i];
        add_wide(words, sum);
    } else if (state->function != FUNCTION_SUM && form_bytes(state->form) == 8 &&
               form_bytes(values->form) == 8) {
        const int64_t *numbers = values->form == FORM_FLOAT ? masked.narrow : values->narrow;
        int64_t low = *words, high = *words;
        if (values->form == FORM_FLOAT)
            EACH(i) masked.narrow[i] = float_rank(values->real[i]);
        if (values->flagged)
            EACH(i) masked.narrow[i] = values->flags[i] ? low : numbers[i];
        simd->extremes(values->flagged ? masked.narrow : numbers, count, &low, &high);
        *words = least ? low : high;
    } else {
        return false;
    }
    return true;
}

static void update_each(const State *state, const Vector *values, const Targets *targets,
                        size_t stride) {
    static const uint32_t first_group[VECTOR_ROWS];
    const uint32_t *ids = targets->ids ? targets->ids : first_group;
    const uint8_t *flags = values->flagged ? values->flags : NULL;
    uint64_t *column = targets->groups + state->offset;
    size_t count = targets->count;
    bool least = state->function == FUNCTION_MIN, wide = values->form == FORM_WIDE;
#define EACH_VALUE(i)                                                                              \
    EACH(i)                                                                                        \
        if (!flags || !flags[i])
#define WORDS (column + ids[i] * stride)
#define INTEGER (wide ? values->wide[i] : values->narrow[i])
    if (state->function == FUNCTION_SUM) {
        if (state->form == FORM_FLOAT) {
            EACH_VALUE(i) add_real(WORDS, values->real[i]);
        } else {
            EACH_VALUE(i) add_wide(WORDS, INTEGER);
        }
    } else if (state->form == FORM_NARROW) {
        EACH_VALUE(i) keep_narrow(WORDS, (int64_t)INTEGER, least);
    } else if (state->form == FORM_FLOAT) {
        EACH_VALUE(i) keep_narrow(WORDS, float_rank(values->real[i]), least);
    } else if (state->form == FORM_WIDE) {
        EACH_VALUE(i) keep_wide(WORDS, INTEGER, least);
    } else {
        EACH_VALUE(i) keep_text(WORDS, values->text[i], least, targets->texts);
    }
#undef EACH_VALUE
#undef WORDS
#undef INTEGER
}

/* With `given`, updates the distinct states of `node`; otherwise the rest, from the evaluator. */
static void update(const States *states, Evaluator *evaluator, int node, const Vector *given,
                   const Targets *targets) {
    Fused fused;
    fused.targets = targets, fused.stride = states->stride, fused.count = 0, fused.rows_offset = -1;
    for (const State *state = states->states; state < states->states + states->count; state++) {
        if (state->distinct != (given != NULL) || (given && state->node != node)) continue;
        const Vector *values = given             ? given
                               : state->node < 0 ? NULL
                                                 : evaluate(evaluator, state->node);
        if (state->function <= FUNCTION_SUM && state->form == FORM_NARROW)
            fuse(&fused, state, values);
        else if (targets->ids ||
                 !reduce(state, values, targets->count, targets->groups + state->offset))
            update_each(state, values, targets, states->stride);
    }
    add_fused(&fused);
}

void states_update(const States *states, Evaluator *evaluator, const Targets *targets) {
    update(states, evaluator, 0, NULL, targets);
}

void states_update_distinct(const States *states, int node, const Vector *values,
                            const Targets *targets) {
    update(states, NULL, node, values, targets);
}

bool states_only_count(const States *states) {
    return states->count == 1 && states->states[0].node < 0;
}

static bool summarises(const State *state, const Program *program, const Part *part) {
    if (state->node < 0) return true;
    const Node *node = &program->nodes[state->node];
    const Column *column = node->op == OP_COLUMN ? part_column(part, node->field) : NULL;
    return column && !state->distinct && state->function != FUNCTION_SUM &&
           (state->function == FUNCTION_COUNT || !stores_texts(column->entry));
}

bool states_update_from_summary(const States *states, const Program *program, const Part *part,
                                const Targets *targets) {
    for (int i = 0; i < states->count; i++)
        if (part->dead || !summarises(&states->states[i], program, part)) return false;
    for (const State *state = states->states; state < states->states + states->count; state++) {
        const Column *column =
            state->node < 0 ? NULL : part_column(part, program->nodes[state->node].field);
        uint64_t *words = targets->groups + state->offset;
        bool least = state->function == FUNCTION_MIN;
        if (state->function == FUNCTION_COUNT) {
            *words += part->rows - (column ? column->entry->nulls : 0);
            continue;
        }
        Span ends = state->form == FORM_TEXT ? column->entry->stored : column->entry->bounds;
        int128 end = least ? ends.least : ends.greatest;
        if (state->form == FORM_TEXT)
            keep_text(words, column_stored_value(column, end).text, least, targets->texts);
        else if (state->form == FORM_WIDE) keep_wide(words, end, least);
        else keep_narrow(words, (int64_t)end, least);
    }
    return true;
}

void states_merge(const States *states, uint64_t *group, const uint64_t *other) {
    for (const State *state = states->states; state < states->states + states->count; state++) {
        uint64_t *words = group + state->offset;
        const uint64_t *theirs = other + state->offset;
        bool least = state->function == FUNCTION_MIN;
        if (state->function <= FUNCTION_SUM) {
            double real;
            memcpy(&real, theirs, 8);
            if (state->form == FORM_NARROW) *words += *theirs;
            else if (state->form == FORM_WIDE) add_wide(words, wide_at(theirs));
            else add_real(words, real);
        } else if (state->form == FORM_TEXT) {
            KeptText kept = kept_text(theirs);
            if (kept.bytes && text_beats((Text){kept.bytes, kept.size}, kept_text(words), least))
                memcpy(words, theirs, 16);
        } else if (state->form == FORM_WIDE) {
            keep_wide(words, wide_at(theirs), least);
        } else {
            keep_narrow(words, *theirs, least);
        }
    }
}

void state_load(const States *states, const State *state, const uint64_t *groups, const Rows *rows,
                Vector *out) {
    size_t count = rows->count;
    uint8_t any_null = 0;
    out->form = state->form;
    out->padded = true;
    EACH(i) {
        const uint64_t *group = groups + row_at(rows, i) * states->stride,
                       *words = group + state->offset;
        if (state->form == FORM_TEXT)
            out->text[i] = (Text){words[0] ? kept_text(words).bytes : (const uint8_t *)words,
                                  kept_text(words).size};
        else if (state->form == FORM_WIDE) out->wide[i] = wide_at(words);
        else if (state->form == FORM_FLOAT && state->function != FUNCTION_SUM)
            out->real[i] = float_of_rank(*words);
        else out->narrow[i] = *words;
        any_null |= out->flags[i] = state->function != FUNCTION_COUNT && !group[state->counted_by];
    }
    out->flagged = any_null;
}
