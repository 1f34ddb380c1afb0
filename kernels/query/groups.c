#include "query/groups.h"

#include "runtime/pool.h"
#include "simd/simd.h"

enum { MERGE_TASK_ROWS = 16 * VECTOR_ROWS };

static int distinct_node(const GroupKeys *keys) { return keys->nodes[keys->shape.count - 1]; }

void groups_init(Groups *groups, Heap *heap, const Grouping *grouping, const Part *const *parts,
                 size_t rows, int workers) {
    Evaluator whole;
    Part all = union_part(parts);
    evaluator_init(&whole, scratch_heap(), &grouping->program, NULL);
    evaluator_bind(&whole, &all);
    *groups = (Groups){grouping, 1, ALLOC(heap, GroupKeys, 1 + grouping->aggregate_count),
                       .worker_count = workers, .workers = NEW(heap, GroupWorker, workers)};
    int key_count = grouping->key_count;
    group_keys_plan(groups->keys, heap, grouping->keys, key_count, &whole, rows, workers);
    states_plan(&groups->states, heap, grouping, &whole, groups->keys->shape.words, rows);
    for (const State *state = groups->states.states;
         state < groups->states.states + groups->states.count; state++) {
        if (!state->distinct || state->function != FUNCTION_COUNT) continue;
        int *nodes = heap_alloc(heap, (key_count + 1) * sizeof(int));
        for (int i = 0; i <= key_count; i++)
            nodes[i] = i < key_count ? grouping->keys[i] : state->node;
        group_keys_plan(&groups->keys[groups->table_count++], heap, nodes, key_count + 1, &whole,
                        rows, workers);
    }
}

void groups_start_worker(Groups *groups, int index, Evaluator *evaluator) {
    Heap *heap = evaluator->heap;
    GroupWorker *worker = &groups->workers[index];
    *worker = (GroupWorker){evaluator, ALLOC(heap, Grouper, groups->table_count), {heap}};
    for (int i = 0; i < groups->table_count; i++)
        grouper_init(&worker->groupers[i], heap, &groups->keys[i],
                     i ? (size_t)groups->keys[i].shape.words : groups->states.stride,
                     groups->states.blank);
    uint32_t only;
    if (!groups->grouping->key_count) keyset_insert(&worker->groupers->set, NULL, NULL, 1, &only);
}

void groups_bind(Groups *groups, int index) {
    GroupWorker *worker = &groups->workers[index];
    for (int i = !groups->grouping->key_count; i < groups->table_count; i++)
        grouper_bind(&worker->groupers[i], worker->evaluator);
}

static Targets targets_of(const Groups *groups, GroupWorker *worker, const uint32_t *ids,
                          size_t count) {
    const KeySet *set = &worker->groupers->set;
    Targets targets = {keyset_row(set, 0), NULL, count, &worker->texts};
    if (!groups->grouping->key_count) return targets;
    /* Rows that are stored in the order of their groups mostly fill a batch with one. */
    uint32_t differences = ids[0] ^ ids[count - 1];
    if (!differences)
        for (size_t i = 0; i < count; i++) differences |= ids[i] ^ ids[0];
    if (differences) targets.ids = ids;
    else targets.groups = keyset_row(set, ids[0]);
    if (differences && set->rows.size > CACHED_BYTES)
        for (size_t i = 0; i < count; i++)
            __builtin_prefetch(keyset_row(set, ids[i] + 1) - 1, 1, 2);
    return targets;
}

void groups_add(Groups *groups, int index, const Rows *rows) {
    GroupWorker *worker = &groups->workers[index];
    uint32_t ids[VECTOR_ROWS];
    evaluator_begin(worker->evaluator, rows);
    /* The groups' own table goes last, and leaves its ids. */
    for (int i = groups->table_count - 1; i >= !groups->grouping->key_count; i--)
        grouper_assign(&worker->groupers[i], worker->evaluator, ids);
    Targets targets = targets_of(groups, worker, ids, rows->count);
    states_update(&groups->states, worker->evaluator, &targets);
}

void groups_add_count(Groups *groups, int index, size_t rows) {
    *keyset_row(&groups->workers[index].groupers->set, 0) += rows;
}

bool groups_add_summary(Groups *groups, int index, const Part *part) {
    if (groups->grouping->key_count) return false;
    Targets targets = targets_of(groups, &groups->workers[index], NULL, 0);
    return states_update_from_summary(&groups->states, &groups->grouping->program, part, &targets);
}

/* One worker's table of keys, as a step of the merge sees it. */
typedef struct {
    Groups *groups;
    int worker, table;
} Step;

static Grouper *grouper_of(const Groups *groups, int worker, int table) {
    return &groups->workers[worker].groupers[table];
}

/* Folds groups into their twins in earlier workers' tables. No two have the same twin, so tasks
 * never write to the same group, and a group with no twin needs no copying. */
static void merge_task(void *context, int unused, size_t task) {
    const Step *step = context;
    Grouper *own = grouper_of(step->groups, step->worker, step->table);
    size_t stop = MIN((task + 1) * MERGE_TASK_ROWS, own->set.count);
    uint32_t twins[VECTOR_ROWS];
    for (size_t at = task * MERGE_TASK_ROWS; at < stop; at += VECTOR_ROWS) {
        size_t count = MIN(stop - at, VECTOR_ROWS), left = count;
        for (int earlier = 0; earlier < step->worker && left; earlier++) {
            const KeySet *other = &grouper_of(step->groups, earlier, step->table)->set;
            if (!other->count) continue;
            keyset_find(other, &own->set, at, count, twins);
            for (size_t i = 0; i < count; i++) {
                if (twins[i] == NO_KEY || bit_at(own->merged, at + i)) continue;
                if (!step->table)
                    states_merge(&step->groups->states, keyset_row(other, twins[i]),
                                 keyset_row(&own->set, at + i));
                set_bit(own->merged, at + i);
                left--;
            }
        }
    }
}

static void merge_tables(Groups *groups, int table) {
    for (int worker = 0; worker < groups->worker_count; worker++) {
        Grouper *own = grouper_of(groups, worker, table);
        size_t words = divide_up(own->set.count, PAGE_ROWS) * PAGE_WORDS;
        own->merged = NEW(groups->workers[worker].evaluator->heap, uint64_t, words);
        if (worker)
            parallel_for(groups->worker_count, divide_up(own->set.count, MERGE_TASK_ROWS),
                         merge_task, &(Step){groups, worker, table});
        own->merged_count = simd->mask_count(own->merged, words);
    }
}

/* Adds the distinct values that are left in a worker's table to that worker's groups. */
static void count_distinct_task(void *context, int unused, size_t index) {
    const Step *step = context;
    const Groups *groups = step->groups;
    GroupWorker *worker = &groups->workers[index];
    const Grouper *values = &worker->groupers[step->table];
    int key_count = groups->grouping->key_count;
    Vector **vectors = ALLOC(scratch_heap(), Vector *, key_count + 1);
    for (int key = 0; key <= key_count; key++) vectors[key] = vector_new(scratch_heap());
    for (size_t at = 0; at < values->set.count; at += VECTOR_ROWS) {
        uint32_t left[VECTOR_ROWS + 1], ids[VECTOR_ROWS];
        Rows rows = {left};
        for (size_t row = at; row < MIN(at + VECTOR_ROWS, values->set.count); row++)
            left[rows.count] = row, rows.count += !bit_at(values->merged, row);
        if (!rows.count) continue;
        for (int key = 0; key <= key_count; key++)
            keyset_load(&values->set, key, &rows, vectors[key]);
        if (key_count)
            keyset_insert(&worker->groupers->set, (const Vector *const *)vectors, NULL, rows.count,
                          ids);
        Targets targets = targets_of(groups, worker, ids, rows.count);
        states_update_distinct(&groups->states, distinct_node(values->keys), vectors[key_count],
                               &targets);
    }
}

static const State *state_of(const Groups *groups, int field) {
    return &groups->states.states[groups->states.of_aggregate[field - groups->grouping->key_count]];
}

static void load_groups(const Part *part, int field, Kind kind, const Rows *rows, Access *access,
                        Vector *out) {
    const Groups *groups = part->data;
    const KeySet *set = &grouper_of(groups, part->position, 0)->set;
    if (field < groups->grouping->key_count) keyset_load(set, field, rows, out);
    else state_load(&groups->states, state_of(groups, field), keyset_row(set, 0), rows, out);
}

static Bounds group_bounds(const Part *part, int field) {
    const Groups *groups = part->data;
    return field < groups->grouping->key_count ? groups->keys->bounds[field]
                                               : state_of(groups, field)->bounds;
}

Source groups_finish(Groups *groups, Heap *heap) {
    int count = 0;
    for (int i = 0; i < groups->worker_count; i++)
        if (groups->workers[i].evaluator) groups->workers[count++] = groups->workers[i];
    groups->worker_count = count;
    for (int table = 1; table < groups->table_count; table++) {
        merge_tables(groups, table);
        parallel_for(count, count, count_distinct_task, &(Step){groups, 0, table});
    }
    merge_tables(groups, 0);
    Part *parts = ALLOC(heap, Part, count);
    for (int i = 0; i < count; i++) {
        const Grouper *own = grouper_of(groups, i, 0);
        parts[i] = (Part){
            own->set.count, own->merged_count, i,     own->merged_count ? own->merged : NULL, NULL,
            load_groups,    group_bounds,      groups};
    }
    return (Source){count, parts, groups->grouping->key_count + groups->grouping->aggregate_count};
}
