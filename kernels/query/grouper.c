#include "query/grouper.h"

enum { MOST_PLACES = 1 << 23, PLACES_ALWAYS_WORTH_IT = 4096 };

void group_keys_plan(GroupKeys *keys, Heap *heap, const int *nodes, int count,
                     const Evaluator *whole, size_t rows, int workers) {
    Form *forms = ALLOC(heap, Form, count);
    bool *nullable = ALLOC(heap, bool, count);
    size_t affordable = heap->budget ? heap->budget->limit / 64 / workers : MOST_PLACES;
    *keys = (GroupKeys){nodes, .bounds = ALLOC(heap, Bounds, count),
                        .most_places = MIN(MIN(MOST_PLACES, affordable),
                                           PLACES_ALWAYS_WORTH_IT + rows * 2 / workers)};
    for (int i = 0; i < count; i++) {
        Bounds bounds = whole->slots[nodes[i]].bounds;
        keys->bounds[i] = (Bounds){bounds.span, bounds.nullable};
        forms[i] = form_of(whole->program->nodes[nodes[i]].kind, bounds.span);
        nullable[i] = bounds.nullable;
    }
    key_shape_init(&keys->shape, heap, count, forms, nullable);
}

void grouper_init(Grouper *grouper, Heap *heap, const GroupKeys *keys, size_t stride,
                  const uint64_t *blank) {
    int count = keys->shape.count;
    *grouper = (Grouper){keys,
                         .vectors = ALLOC(heap, const Vector *, count),
                         .spares = NEW(heap, Vector *, count),
                         .axes = NEW(heap, Axis, count),
                         .next_axes = NEW(heap, Axis, count),
                         .used_places = {heap}};
    keyset_init(&grouper->set, heap, &keys->shape, stride, blank);
}

/* Returns how many places the axes need, or 0 if too many. With `whole`, integers get room for
 * their values in every part. */
static size_t plan_axes(const GroupKeys *keys, const Evaluator *evaluator, bool whole, Axis *axes) {
    size_t places = 1;
    for (int i = 0; i < keys->shape.count; i++) {
        const Node *node = &evaluator->program->nodes[keys->nodes[i]];
        Span span = whole ? keys->bounds[i].span : evaluator->slots[keys->nodes[i]].bounds.span;
        const Column *dictionary =
            node->op == OP_COLUMN ? part_dictionary(evaluator->part, node->field) : NULL;
        if (dictionary) span = dictionary->entry->stored;
        else if (keys->shape.forms[i] != FORM_NARROW || span_width(span) >= keys->most_places)
            return 0;
        axes[i] = (Axis){dictionary, span.least, span_width(span) + 1,
                         span_width(span) + 1 + keys->bounds[i].nullable};
        if ((places *= axes[i].places) > keys->most_places) return 0;
    }
    return places;
}

static bool same_axis(const Axis *a, const Axis *b) {
    if (a->least != b->least || a->places != b->places || !a->dictionary != !b->dictionary)
        return false;
    return !a->dictionary || same_dictionary(a->dictionary, b->dictionary);
}

static void forget_places(Grouper *grouper) {
    const uint32_t *used = (const uint32_t *)grouper->used_places.bytes;
    for (size_t i = 0; i < grouper->used_places.size / 4; i++) grouper->places[used[i]] = 0;
    grouper->used_places.size = 0;
}

void grouper_bind(Grouper *grouper, const Evaluator *evaluator) {
    const GroupKeys *keys = grouper->keys;
    Axis *axes = grouper->next_axes;
    size_t places = plan_axes(keys, evaluator, true, axes);
    if (!places) places = plan_axes(keys, evaluator, false, axes);
    if (!(grouper->by_place = places)) return;
    bool same = true;
    for (int i = 0; i < keys->shape.count; i++)
        same = same && same_axis(&grouper->axes[i], &axes[i]);
    grouper->next_axes = grouper->axes;
    grouper->axes = axes;
    if (!same) forget_places(grouper);
    if (places <= grouper->place_count) return;
    heap_free(grouper->places);
    grouper->places = NEW(grouper->used_places.heap, uint32_t, grouper->place_count = places);
}

static const Vector *axis_values(Grouper *grouper, Evaluator *evaluator, int key) {
    Axis *axis = &grouper->axes[key];
    int node = grouper->keys->nodes[key];
    if (!grouper->spares[key]) grouper->spares[key] = vector_new(evaluator->heap);
    Vector *spare = grouper->spares[key];
    if (!axis->dictionary)
        return vector_as(evaluate(evaluator, node), FORM_NARROW, evaluator->rows.count, spare);
    column_load_codes(axis->dictionary, &evaluator->rows,
                      &evaluator->accesses[evaluator->program->nodes[node].field], spare);
    return spare;
}

static void add_axis(const Axis *axis, const Vector *values, bool first, size_t count,
                     uint32_t *restrict places) {
    const uint32_t least = axis->least, size = axis->places, null = axis->values;
    if (values->flagged)
        for (size_t i = 0; i < count; i++)
            places[i] = (first ? 0 : places[i] * size) +
                        (values->flags[i] ? null : (uint32_t)values->narrow[i] - least);
    else if (first)
        for (size_t i = 0; i < count; i++) places[i] = (uint32_t)values->narrow[i] - least;
    else
        for (size_t i = 0; i < count; i++)
            places[i] = places[i] * size + ((uint32_t)values->narrow[i] - least);
}

/* The key's values for the rows that missed. `out` may be `values`. */
static const Vector *missed_values(const Axis *axis, const Vector *values, const uint32_t *missed,
                                   size_t count, Vector *out) {
    if (axis->dictionary) {
        uint32_t entries[VECTOR_ROWS];
        for (size_t i = 0; i < count; i++) entries[i] = values->narrow[missed[i]];
        column_load_entries(axis->dictionary, &(Rows){entries, 0, count}, out);
        return out;
    }
    out->form = FORM_NARROW;
    out->flagged = values->flagged;
    for (size_t i = 0; i < count; i++)
        out->narrow[i] = values->narrow[missed[i]], out->flags[i] = flag_at(values, missed[i]);
    return out;
}

static void fill_places(Grouper *grouper, const uint32_t *places, size_t count, uint32_t *ids) {
    uint32_t missed[VECTOR_ROWS + 1], found[VECTOR_ROWS], *known = grouper->places;
    size_t misses = 0;
    for (size_t i = 0; i < count; i++) {
        /* The mark keeps a new group's later rows from missing too. */
        uint32_t place = known[places[i]];
        known[places[i]] = place ? place : NO_KEY;
        missed[misses] = i;
        misses += !place;
    }
    for (int key = 0; key < grouper->keys->shape.count; key++)
        grouper->vectors[key] = missed_values(&grouper->axes[key], grouper->vectors[key], missed,
                                              misses, grouper->spares[key]);
    keyset_insert(&grouper->set, grouper->vectors, NULL, misses, found);
    uint32_t *used = buffer_extend(&grouper->used_places, misses * 4);
    for (size_t i = 0; i < misses; i++) known[used[i] = places[missed[i]]] = found[i] + 1;
    for (size_t i = 0; i < count; i++) ids[i] = known[places[i]] - 1;
}

void grouper_assign(Grouper *grouper, Evaluator *evaluator, uint32_t *restrict ids) {
    const GroupKeys *keys = grouper->keys;
    size_t count = evaluator->rows.count;
    if (!grouper->by_place) {
        for (int key = 0; key < keys->shape.count; key++)
            grouper->vectors[key] = evaluate(evaluator, keys->nodes[key]);
        keyset_insert(&grouper->set, grouper->vectors, NULL, count, ids);
        return;
    }
    uint32_t places[VECTOR_ROWS], highest = 0;
    for (int key = 0; key < keys->shape.count; key++)
        add_axis(&grouper->axes[key], grouper->vectors[key] = axis_values(grouper, evaluator, key),
                 !key, count, places);
    const uint32_t *known = grouper->places;
    if (grouper->used_places.size * 8 > CACHED_BYTES)
        for (size_t i = 0; i < count; i++) __builtin_prefetch(&known[places[i]], 0, 2);
    UNROLL_BY(4)
    for (size_t i = 0; i < count; i++) ids[i] = known[places[i]] - 1;
    for (size_t i = 0; i < count; i++) highest = MAX(highest, ids[i]);
    if (highest == NO_KEY) fill_places(grouper, places, count, ids);
}
