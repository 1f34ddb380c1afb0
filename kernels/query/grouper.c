#include "query/grouper.h"

enum { MOST_PLACES = 1 << 23, PLACES_ALWAYS_WORTH_IT = 4096 };

void group_keys_plan(GroupKeys *keys, Heap *heap, const int *nodes, int count, const Evaluator *whole, size_t rows) {
    Form *forms = ALLOC(heap, Form, count);
    bool *nullable = ALLOC(heap, bool, count);
    size_t affordable = heap->budget ? heap->budget->limit / 64 : MOST_PLACES;
    *keys = (GroupKeys){nodes, .bounds = ALLOC(heap, Bounds, count), .most_places = MIN(MIN(MOST_PLACES, affordable), PLACES_ALWAYS_WORTH_IT + rows * 2)};
    for (int i = 0; i < count; i++) {
        Bounds bounds = whole->slots[nodes[i]].bounds;
        keys->bounds[i] = (Bounds){bounds.span, bounds.nullable};
        forms[i] = form_of(whole->program->nodes[nodes[i]].kind, bounds.span);
        nullable[i] = bounds.nullable;
    }
    key_shape_init(&keys->shape, heap, count, forms, nullable);
}

void grouper_init(Grouper *grouper, Heap *heap, const GroupKeys *keys, size_t stride, const uint64_t *blank) {
    int count = keys->shape.count;
    *grouper = (Grouper){keys, .vectors = ALLOC(heap, const Vector *, count), .axes = NEW(heap, Axis, count), .used_places = {heap}};
    keyset_init(&grouper->set, heap, &keys->shape, stride, blank);
}

/* Returns how many places the axes need, or 0 if too many. Lasting ones serve every part. */
static size_t plan_axes(Grouper *grouper, const Evaluator *evaluator, bool lasting) {
    const GroupKeys *keys = grouper->keys;
    size_t places = 1;
    for (int i = 0; i < keys->shape.count; i++) {
        const Node *node = &evaluator->program->nodes[keys->nodes[i]];
        Bounds bounds = lasting ? keys->bounds[i] : evaluator->slots[keys->nodes[i]].bounds;
        Axis *axis = &grouper->axes[i];
        axis->dictionary = !lasting && node->op == OP_COLUMN ? part_dictionary(evaluator->part, node->field) : NULL;
        if (axis->dictionary) bounds.span = axis->dictionary->entry->stored;
        else if (keys->shape.forms[i] != FORM_NARROW || span_width(bounds.span) >= keys->most_places) return 0;
        axis->least = bounds.span.least;
        axis->values = span_width(bounds.span) + 1;
        axis->places = axis->values + bounds.nullable;
        if ((places *= axis->places) > keys->most_places) return 0;
    }
    return places;
}

void grouper_bind(Grouper *grouper, const Evaluator *evaluator) {
    if (grouper->places_are_lasting) return;
    const uint32_t *used = (const uint32_t *)grouper->used_places.bytes;
    for (size_t i = 0; i < grouper->used_places.size / 4; i++) grouper->places[used[i]] = 0;
    grouper->used_places.size = 0;
    size_t places = plan_axes(grouper, evaluator, true);
    grouper->places_are_lasting = places;
    if (!places) places = plan_axes(grouper, evaluator, false);
    grouper->by_place = places;
    if (places <= grouper->place_count) return;
    heap_free(grouper->places);
    grouper->places = NULL;
    grouper->places = NEW(grouper->used_places.heap, uint32_t, grouper->place_count = places);
}

static const Vector *axis_values(Grouper *grouper, Evaluator *evaluator, int key) {
    Axis *axis = &grouper->axes[key];
    int node = grouper->keys->nodes[key];
    if (!axis->codes) axis->codes = vector_new(evaluator->heap), axis->missed = vector_new(evaluator->heap);
    if (!axis->dictionary) return vector_as(evaluate(evaluator, node), FORM_NARROW, evaluator->rows.count, axis->codes);
    column_load_codes(axis->dictionary, &evaluator->rows, &evaluator->accesses[evaluator->program->nodes[node].field], axis->codes);
    return axis->codes;
}

static void add_axis(const Axis *axis, const Vector *values, bool first, size_t count, uint32_t *restrict places) {
    const uint32_t least = axis->least, size = axis->places, null = axis->values;
    if (values->flagged)
        for (size_t i = 0; i < count; i++) places[i] = (first ? 0 : places[i] * size) + (values->flags[i] ? null : (uint32_t)values->narrow[i] - least);
    else if (first)
        for (size_t i = 0; i < count; i++) places[i] = (uint32_t)values->narrow[i] - least;
    else
        for (size_t i = 0; i < count; i++) places[i] = places[i] * size + ((uint32_t)values->narrow[i] - least);
}

/* The key's values for the rows that missed. */
static const Vector *missed_values(const Axis *axis, const Vector *values, const uint32_t *missed, size_t count) {
    Vector *out = axis->missed;
    if (axis->dictionary) {
        uint32_t entries[VECTOR_ROWS];
        for (size_t i = 0; i < count; i++) entries[i] = values->narrow[missed[i]];
        column_load_entries(axis->dictionary, &(Rows){entries, 0, count}, out);
        return out;
    }
    out->form = FORM_NARROW;
    out->flagged = values->flagged;
    for (size_t i = 0; i < count; i++) out->narrow[i] = values->narrow[missed[i]], out->flags[i] = flag_at(values, missed[i]);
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
        grouper->vectors[key] = missed_values(&grouper->axes[key], grouper->vectors[key], missed, misses);
    keyset_insert(&grouper->set, grouper->vectors, NULL, misses, found);
    uint32_t *used = grouper->places_are_lasting ? missed : buffer_extend(&grouper->used_places, misses * 4);
    for (size_t i = 0; i < misses; i++) known[used[i] = places[missed[i]]] = found[i] + 1;
    for (size_t i = 0; i < count; i++) ids[i] = known[places[i]] - 1;
}

void grouper_assign(Grouper *grouper, Evaluator *evaluator, uint32_t *restrict ids) {
    const GroupKeys *keys = grouper->keys;
    size_t count = evaluator->rows.count;
    if (!grouper->by_place) {
        for (int key = 0; key < keys->shape.count; key++) grouper->vectors[key] = evaluate(evaluator, keys->nodes[key]);
        keyset_insert(&grouper->set, grouper->vectors, NULL, count, ids);
        return;
    }
    uint32_t places[VECTOR_ROWS], highest = 0;
    for (int key = 0; key < keys->shape.count; key++)
        add_axis(&grouper->axes[key], grouper->vectors[key] = axis_values(grouper, evaluator, key), !key, count, places);
    const uint32_t *known = grouper->places;
    _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++) ids[i] = known[places[i]] - 1;
    for (size_t i = 0; i < count; i++) highest = MAX(highest, ids[i]);
    if (highest == NO_KEY) fill_places(grouper, places, count, ids);
}
