/* Finds the group of each row of a batch, for one worker.
 *
 * Groups live in a hash table of their keys' values. Where the keys have few possible values in a
 * part (dictionary codes, or integers in a small range), an array indexed by them remembers the
 * groups, so that the table is consulted once for each group rather than for each row. It
 * carries over to the next part if the codes mean the same there. */
#pragma once

#include "columns/keyset.h"
#include "query/evaluate.h"

typedef struct {
    const int *nodes;
    KeyShape shape;
    Bounds *bounds;     /* over all the parts */
    size_t most_places; /* the largest array that this many rows repay */
} GroupKeys;

/* `whole` is bound to all the parts, of which the workers read `rows` rows between them. */
void group_keys_plan(GroupKeys *keys, Heap *heap, const int *nodes, int count,
                     const Evaluator *whole, size_t rows, int workers);

typedef struct {
    const Column *dictionary; /* if the key's codes stand for it */
    int64_t least;
    uint32_t values; /* the one after them is null */
    uint32_t places;
} Axis;

typedef struct {
    const GroupKeys *keys;
    KeySet set;
    const Vector **vectors;
    Vector **spares;
    Axis *axes, *next_axes;
    bool by_place;
    uint32_t *places; /* each group's id plus one */
    size_t place_count;
    Buffer used_places;
    uint64_t *merged; /* a bit for each group that another worker's has absorbed */
    uint32_t merged_count;
} Grouper;

void grouper_init(Grouper *grouper, Heap *heap, const GroupKeys *keys, size_t stride,
                  const uint64_t *blank);
/* Once the evaluator is bound to a new part. */
void grouper_bind(Grouper *grouper, const Evaluator *evaluator);
void grouper_assign(Grouper *grouper, Evaluator *evaluator, uint32_t *ids);
