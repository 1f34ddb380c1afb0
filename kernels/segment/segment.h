/* An open segment. Nothing in it is trusted until its checksum and its structure are checked,
 * which happens on first use. */
#pragma once

#include "segment/page.h"

typedef struct {
    const struct Segment *segment;
    const ColumnEntry *entry;
    const PageEntry *pages;
    const uint8_t **checked_pages;
    bool directory_checked;
} Column;

typedef struct Segment {
    const char *name;
    const uint8_t *bytes; /* NULL if the pages are elsewhere */
    /* Then this calls `segment_supply` for the page, or returns 0. */
    int (*fetch)(void *owner, size_t page);
    void *owner;
    const PageEntry *directory;
    const Footer *footer;
    uint32_t rows, row_pages;
    Column *columns;
    Heap heap;
} Segment;

/* `segment` is zeroed but for `fetch` and `owner`, and is to be closed even if this fails. `bytes`
 * is aligned to 8, and is the whole file or, with `fetch`, its directory. */
void segment_open(Segment *segment, const uint8_t *bytes, size_t size, const char *name);
/* Checks and keeps a copy of a page, by its number in the directory. One thread at a time. */
void segment_supply(Segment *segment, size_t page, const uint8_t *bytes, size_t size);
void segment_close(Segment *segment);
void segment_verify(const Segment *segment);
_Noreturn void segment_corrupt(const Segment *segment, const char *what);

/* NULL if there is none. `hint` is the position to try first. */
const Column *segment_column(const Segment *segment, uint32_t id, size_t hint);

void column_check_directory(const Column *column);
const uint8_t *column_check_page(const Column *column, size_t page);

INLINE const PageEntry *column_pages(const Column *column) {
    if (UNLIKELY(!__atomic_load_n(&column->directory_checked, __ATOMIC_RELAXED)))
        column_check_directory(column);
    return column->pages;
}

INLINE const uint8_t *column_bytes(const Column *column, size_t page) {
    const uint8_t *bytes = __atomic_load_n(&column->checked_pages[page], __ATOMIC_ACQUIRE);
    return UNLIKELY(!bytes) ? column_check_page(column, page) : bytes;
}

INLINE uint32_t page_rows(const Segment *segment, size_t page) {
    return MIN(segment->rows - page * PAGE_ROWS, PAGE_ROWS);
}

INLINE void column_page(const Column *column, size_t index, Page *page) {
    const uint8_t *bytes = column_bytes(column, index);
    page_open(page, &column->pages[index], page_rows(column->segment, index), bytes);
}

/* The dictionary or the symbol table. */
INLINE const void *column_lookup_table(const Column *column) {
    return column_bytes(column, column->segment->row_pages);
}

INLINE bool lookup_table_at_hand(const Column *column) {
    size_t page = column->segment->row_pages;
    return column->segment->bytes || !column_pages(column)[page].size ||
           __atomic_load_n(&column->checked_pages[page], __ATOMIC_RELAXED);
}

/* Whether the pages hold texts rather than integers. */
INLINE bool stores_texts(const ColumnEntry *entry) {
    return entry->kind == KIND_TEXT && entry->mapping != MAPPING_DICTIONARY;
}
