#include "check.h"
#include "query/scan.h"
#include "segment/encode.h"

enum { ROWS = 3 * PAGE_ROWS + 100 };
enum { ID, CONSTANT, SMALL, LARGE, RUNS, SPARSE, WIDE, PRICE, NOISE, CITY, URL, COLUMNS };

static const Kind KINDS[COLUMNS] = {
    [PRICE] = KIND_FLOAT, [NOISE] = KIND_FLOAT, [CITY] = KIND_TEXT, [URL] = KIND_TEXT};
static const Mapping MAPPINGS[COLUMNS] = {[SPARSE] = MAPPING_DICTIONARY,
                                          [PRICE] = MAPPING_ALP,
                                          [NOISE] = MAPPING_DOUBLE_BITS,
                                          [CITY] = MAPPING_DICTIONARY,
                                          [URL] = MAPPING_FSST};

static Value make_value(int column, size_t row, char *text) {
    uint64_t random = next_random();
    switch (column) {
    case ID: return integer_value(row * 10);
    case CONSTANT: return integer_value(-7);
    case SMALL: return random % 11 ? integer_value(random % 50) : (Value){.null = true};
    case LARGE: return integer_value((int64_t)random >> 20);
    case RUNS: return integer_value(row / 9 * 2654435761 % 1000003);
    case SPARSE: return integer_value(random % 20 * (random % 20) * 1000000007 + random % 2);
    case WIDE: return integer_value((int128)(int64_t)random * (1ll << 40) + row);
    case PRICE: return float_value(random % 500 ? (double)(random % 100000) / 100 : 1.0 / 3);
    case NOISE: return float_value((double)(random >> 11) * 0x1p-53);
    case CITY:
        return text_value((Text){(uint8_t *)text, sprintf(text, "city %d", (int)(random % 40))});
    default:
        return text_value((Text){(uint8_t *)text,
                                 sprintf(text, "https://example.com/item/%u", (unsigned)random)});
    }
}

static void make_table(Heap *heap, Table *table) {
    Layout *layouts = ALLOC(heap, Layout, COLUMNS);
    Chunk chunks[COLUMNS];
    Vector *vector = vector_new(heap);
    for (int column = 0; column < COLUMNS; column++) {
        Builder builder;
        builder_init(&builder, heap,
                     layouts[column] = (Layout){KINDS[column], column == WIDE ? 16 : 8, true});
        for (size_t row = 0; row < ROWS; row++) {
            char text[64];
            Value value = make_value(column, row, text);
            vector_fill(vector, KINDS[column], &value, 1);
            builder_append(&builder, vector, 1);
        }
        chunks[column] = builder_finish(&builder);
    }
    table_init(table, heap, COLUMNS, layouts, true);
    table_add(table, ROWS, chunks);
}

static void check_round_trip(const Table *table, const Segment *segment) {
    Vector *given = vector_new(scratch_heap()), *read = vector_new(scratch_heap());
    for (int column = 0; column < COLUMNS; column++) {
        CHECK(segment->columns[column].entry->mapping == MAPPINGS[column]);
        for (size_t at = 0; at < ROWS; at += VECTOR_ROWS) {
            Rows rows = rows_from(NULL, at, ROWS);
            table_load(table, column, &rows, given);
            column_load(&segment->columns[column], &rows, &(Access){0}, read);
            for (size_t i = 0; i < rows.count; i++) {
                Value a = vector_value(given, i), b = vector_value(read, i);
                CHECK(!value_compare(&a, &b));
            }
        }
    }
}

/* SELECT city, sum(large) WHERE small BETWEEN 10 AND 19 AND runs < 500000 GROUP BY city ORDER BY
 * city */
static void check_query(const Table *table, const Segment *segment) {
    Field fields[COLUMNS];
    for (int i = 0; i < COLUMNS; i++) fields[i] = (Field){i, KINDS[i]};
    Part part = segment_part(scratch_heap(), &(View){segment}, fields, COLUMNS, 0);
    Source source = {1, &part, COLUMNS, 0, fields};
    Node tested[] = {{OP_COLUMN, .field = SMALL}, {OP_COLUMN, .field = RUNS}};
    Node read[] = {{OP_COLUMN, KIND_TEXT, .field = CITY}, {OP_COLUMN, .field = LARGE}};
    Node grouped[] = {{OP_COLUMN, KIND_TEXT, .field = 0}, {OP_COLUMN, .field = 1}};
    Clause clauses[] = {{CLAUSE_ALL, 3},
                        {CLAUSE_TEST, 1, 0, {1, &(Span){10, 19}}},
                        {CLAUSE_TEST, 1, 1, {1, &(Span){INT128_LOWEST, 499999}}}};
    Filter filter = {{2, tested}, 3, clauses};
    Grouping grouping = {{2, read}, 1, 1, (int[]){0}, &(Aggregate){FUNCTION_SUM, 1}};
    Plan plan = {&grouping, .program = {2, grouped}, .order_count = 1, .order = &(SortKey){0}};
    plan.outputs = (Projection){&plan.program, 2, (int[]){0, 1},
                                (Layout[]){{KIND_TEXT, 4, true}, {KIND_INTEGER, 16, true}}};
    Scan scan = {
        {&source, &filter, &plan, .threads = 2}, .limit = NO_LIMIT, .budget = {.limit = SIZE_MAX}};
    Table result;
    size_t start, stop;
    scan_next(&scan, 0, &result, &start, &stop);
    CHECK(scan.done && start == 0 && stop == 40);

    Vector *spare = vector_new(scratch_heap());
    int128 sums[40] = {0};
    for (size_t row = 0; row < ROWS; row++) {
        Value small = table_value(table, SMALL, row, spare),
              city = table_value(table, CITY, row, spare);
        if (small.null || small.number < 10 || small.number > 19 ||
            table_value(table, RUNS, row, spare).number >= 500000)
            continue;
        size_t group = 0;
        while (!text_equal(table_value(&result, 0, group, spare).text, city.text))
            CHECK(++group < 40);
        sums[group] += table_value(table, LARGE, row, spare).number;
    }
    for (size_t group = 0; group < 40; group++)
        CHECK(table_value(&result, 1, group, spare).number == sums[group]);
    heap_release(&scan.heap);
}

uint32_t check_segment(void) {
    seed_random(2);
    Table table;
    make_table(scratch_heap(), &table);
    uint32_t ids[COLUMNS];
    for (int i = 0; i < COLUMNS; i++) ids[i] = i;
    Encoder encoder = {&table, NULL, ROWS, ids,
                       (uint8_t[COLUMNS]){[CITY] = INDEX_BITMAP, [URL] = INDEX_BLOOM}};
    encode_segment(&encoder, 2);
    Buffer file = {scratch_heap()};
    for (size_t i = 0; i < encoder.piece_count; i++)
        buffer_append(&file, encoder.pieces[i].bytes, encoder.pieces[i].size);
    heap_release(&encoder.heap);

    Segment segment = {0};
    segment_open(&segment, file.bytes, file.size, "the test segment");
    segment_verify(&segment);
    check_round_trip(&table, &segment);
    check_query(&table, &segment);
    segment_close(&segment);
    return simd->checksum(file.bytes, file.size);
}
