# Writing and opening segments.

# By their numbers in segment/format.h.
cdef tuple INDEXES = (None, "bitmap", "bloom")
cdef tuple ENCODINGS = ("constant", "sequence", "bitpacked", "runs", "plain", "plain")
cdef tuple MAPPINGS = (None, "dictionary", "alp", "plain", "plain", "fsst")


cdef class Encoded:
    cdef Encoder encoder

    def __dealloc__(self):
        heap_release(&self.encoder.heap)


def encode_segment(rows, ids, *, order=None, indexes=None, uint64_t partition=0, int threads=1):
    cdef Borrowed given = Borrowed(rows)
    if len(ids) != given.table.columns or len(set(ids)) != len(ids):
        raise ValueError("each column needs an id of its own")
    cdef const uint32_t[::1] numbers = np.array(ids, np.uint32)
    cdef bytes kinds = bytes([INDEXES.index(indexes.get(id)) if indexes else 0 for id in ids])
    cdef const uint32_t[::1] index = None if order is None else rows_below(order, given.table.rows)
    cdef Encoded encoded = Encoded()
    cdef Encoder *encoder = &encoded.encoder
    encoder.table, encoder.ids, encoder.indexes = given.table, &numbers[0], kinds
    encoder.rows = given.table.rows
    if order is not None:
        encoder.order = &index[0]
        encoder.rows = index.shape[0]
    encoder.partition = partition
    cdef Guard guard
    with nogil:
        if guard_try(&guard):
            c_encode_segment(encoder, threads)
    finish(&guard)

    cdef Bytes piece
    pieces = []
    for i in range(encoder.piece_count):
        if encoder.pieces[i].size:
            piece = Bytes()
            piece.start, piece.size = encoder.pieces[i].bytes, encoder.pieces[i].size
            piece.owner = encoded
            pieces.append(memoryview(piece))
    return pieces


cdef object bound_value(int128 number, Kind kind):
    if kind == KIND_FLOAT:
        return float_of_rank(<int64_t>number)
    value = from_number(number)
    if kind == KIND_TEXT:
        return (value % 256**<object>PREFIX_BYTES).to_bytes(PREFIX_BYTES, "big").rstrip(b"\0")
    return value


cdef const PageEntry *checked_pages(const Column *column) except NULL:
    cdef const PageEntry *pages = NULL
    cdef Guard guard
    if guard_try(&guard):
        pages = column_pages(column)
    finish(&guard)
    return pages


cdef int fetch_page(void *owner, size_t page) noexcept with gil:
    cdef Segment segment = <Segment>owner
    try:
        segment.supply(page, segment.fetch(page))
    except BaseException as error:
        segment.fetch_error = error
        return False
    return True


cdef class Segment:
    cdef CSegment segment
    cdef const uint8_t[::1] data
    cdef object fetch, fetch_error
    cdef object __weakref__

    def __cinit__(self, data, name, fetch=None):
        if fetch is not None:
            self.fetch, self.segment.fetch, self.segment.owner = fetch, fetch_page, <void *>self
        self.data = bytes_of(data)
        if <uintptr_t>&self.data[0] % 8:
            self.data = bytes(self.data)
        cdef bytes label = name.encode("utf-8", "replace")
        cdef const char *text = label
        cdef Guard guard
        if guard_try(&guard):
            segment_open(&self.segment, &self.data[0], self.data.shape[0], text)
        finish(&guard)

    def __dealloc__(self):
        segment_close(&self.segment)

    @property
    def rows(self):
        return self.segment.rows

    @property
    def partition(self):
        return self.segment.footer.partition

    def ids(self):
        return [self.segment.columns[i].entry.id for i in range(self.segment.footer.column_count)]

    def directory(self):
        return bytes(self.data[<const uint8_t *>self.segment.directory - &self.data[0]:])

    def pages(self, id):
        cdef const Column *column = segment_column(&self.segment, id, 0)
        found = np.empty((column.entry.page_count if column else 0, 3), np.int64)
        cdef int64_t[:, ::1] out = found
        cdef const PageEntry *pages = checked_pages(column) if column else NULL
        cdef Py_ssize_t i
        for i in range(out.shape[0]):
            out[i, 0] = column.entry.first_page + i
            out[i, 1] = pages[i].offset
            out[i, 2] = pages[i].size
        return found

    def supply(self, size_t page, data):
        cdef const uint8_t[::1] given = bytes_of(data)
        cdef Guard guard
        if guard_try(&guard):
            segment_supply(&self.segment, page, &given[0], given.shape[0])
        finish(&guard)

    def zone(self, field, page):
        cdef const Column *column = segment_column(&self.segment, field.id, 0)
        if not column:
            return None
        cdef Span bounds = column.entry.bounds
        cdef size_t rows = self.segment.rows, nulls = column.entry.nulls, index
        cdef Guard guard
        if page is not None:
            index = range(self.segment.row_pages)[page]
            rows, nulls = page_rows(&self.segment, index), checked_pages(column)[index].nulls
            if guard_try(&guard):
                bounds = column_page_bounds(column, index)
            finish(&guard)
        if nulls == rows:
            return None, None, nulls
        cdef Kind kind = <Kind>column.entry.kind
        return bound_value(bounds.least, kind), bound_value(bounds.greatest, kind), nulls

    def summary(self, field):
        cdef const Column *column = segment_column(&self.segment, field.id, 0)
        if not column:
            return None
        cdef const PageEntry *pages = checked_pages(column)
        cdef const ColumnEntry *entry = column.entry
        cdef uint64_t size = 0, used = 0
        for i in range(entry.page_count):
            size += pages[i].size
            if i < self.segment.row_pages:
                used |= 1 << pages[i].encoding
        names = [MAPPINGS[entry.mapping]]
        if names[0] not in ("plain", "fsst"):
            names += [ENCODINGS[i] for i in range(ENCODING_BYTES) if used >> i & 1]
        minimum, maximum, nulls = self.zone(field, None)
        return language.ColumnSummary(
            tuple([name for name in names if name]),
            size,
            entry.text_size,
            nulls,
            entry.entries if entry.mapping == MAPPING_DICTIONARY else None,
            minimum,
            maximum,
            INDEXES[entry.index],
        )

    def verify(self):
        cdef Guard guard
        with nogil:
            if guard_try(&guard):
                segment_verify(&self.segment)
        finish(&guard)


cdef class View:
    cdef CView view
    cdef Segment segment
    cdef Memory memory
    cdef dict constants

    def __cinit__(self, Segment segment not None, dead=None, constants=None):
        self.segment, self.memory, self.constants = segment, Memory(), dict(constants or ())
        self.view.segment = &segment.segment
        cdef Field *fields = <Field *>self.memory.zeroed(len(self.constants), sizeof(Field))
        for i, (id, value) in enumerate(self.constants.items()):
            fields[i].id, fields[i].fallback = id, integer_value(to_number(value))
        self.view.constants, self.view.constant_count = fields, len(self.constants)
        if dead is None:
            return
        cdef const uint8_t[::1] bits = bytes_of(dead)
        cdef size_t rows = segment.segment.rows
        if <size_t>bits.shape[0] * 8 < rows:
            raise ValueError("the mask of dead rows is too short")
        self.start_mask(&bits[0])
        if rows % 8:
            (<uint8_t *>self.view.dead)[rows // 8] &= (1 << rows % 8) - 1
        self.view.dead_count = simd.mask_count(self.view.dead, self.mask_words())

    cdef size_t mask_words(self) noexcept:
        return self.view.segment.row_pages * PAGE_WORDS

    cdef int start_mask(self, const void *bits) except -1:
        cdef size_t size = self.mask_words() * 8
        cdef size_t given = (self.view.segment.rows + 7) // 8 if bits else 0
        self.view.dead = <uint64_t *>self.memory.unset(size)
        if given:
            memcpy(self.view.dead, bits, given)
        memset(<uint8_t *>self.view.dead + given, 0, size - given)
        return 0

    def without(self, rows):
        cdef const uint32_t[::1] index = rows_below(rows, self.view.segment.rows)
        cdef View other = View(self.segment, None, self.constants)
        other.start_mask(self.view.dead)
        other.view.dead_count = self.view.dead_count
        cdef Py_ssize_t i
        for i in range(index.shape[0]):
            other.view.dead_count += not bit_at(other.view.dead, index[i])
            set_bit(other.view.dead, index[i])
        return other
