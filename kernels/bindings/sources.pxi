# Sources, and reads by key or by address.

cdef class Source:
    cdef CSource source
    cdef Memory memory
    cdef bytes kinds

    def __cinit__(self, views, fields, key):
        cdef Memory memory = Memory()
        views = tuple(views)
        memory.kept.append(views)
        self.memory = memory
        self.kinds = bytes([kind_of(field.type) for field in fields])
        cdef int count = len(fields), position
        cdef Field *described = <Field *>memory.zeroed(count, sizeof(Field))
        for position, field in enumerate(fields):
            described[position].id = field.id
            described[position].kind = <Kind>(<const char *>self.kinds)[position]
            described[position].fallback = to_value(field.default, described[position].kind, memory)
        cdef int *key_fields = <int *>memory.zeroed(len(key), sizeof(int))
        for position, field in enumerate(key):
            key_fields[position] = range(count).index(field)
        cdef Part *parts = <Part *>memory.zeroed(len(views), sizeof(Part))
        cdef View view
        cdef Guard guard
        for position in range(len(views)):
            view = <View?>views[position]
            if guard_try(&guard):
                parts[position] = segment_part(&memory.heap, &view.view, described, count, position)
            finish(&guard)
        self.source = CSource(len(views), parts, count, len(key), described, key_fields)

    @staticmethod
    def from_table(rows):
        cdef Borrowed borrowed = Borrowed(rows)
        cdef const Table *table = borrowed.table
        cdef Source self = Source((), (), ())
        cdef Part *part = <Part *>self.memory.zeroed(1, sizeof(Part))
        part[0] = table_part(table)
        self.memory.kept.append(borrowed)
        self.kinds = bytes([table.layouts[i].kind for i in range(table.columns)])
        self.source = CSource(1, part, table.columns, 0, NULL, NULL)
        return self

    cdef Kind key_kind(self, int position) noexcept:
        return self.source.fields[self.source.key[position]].kind

    cdef int check_key(self, size_t columns) except -1:
        if not columns or columns != <size_t>self.source.key_count:
            raise ValueError(f"the key has {self.source.key_count} fields, not {columns}")
        return 0

    def find(self, keys, int threads=1):
        cdef Borrowed wanted = Borrowed(keys)
        self.check_key(wanted.table.columns)
        for i in range(wanted.table.columns):
            if wanted.table.layouts[i].kind != self.key_kind(i):
                raise ValueError(f"key column {i} is of another kind than its field")
        found = np.empty(wanted.table.rows, np.int32), np.empty(wanted.table.rows, np.uint32)
        cdef int32_t[::1] positions = found[0]
        cdef uint32_t[::1] rows = found[1]
        cdef Guard guard
        with nogil:
            if guard_try(&guard):
                lookup_keys(&self.source, wanted.table, threads, &positions[0], &rows[0])
        finish(&guard)
        return found

    def take(self, segments, rows, Plan plan not None, int threads=1):
        cdef const int32_t[::1] positions = np.ascontiguousarray(segments, np.int32)
        cdef const uint32_t[::1] index = np.ascontiguousarray(rows, np.uint32)
        if len(positions) != len(index) or plan.plan.grouping:
            raise ValueError("take needs a row for each segment, and a plan without grouping")
        plan.reader.check_fields(self.kinds)
        cdef Py_ssize_t i
        for i in range(index.shape[0]):
            if positions[i] >= <Py_ssize_t>self.source.part_count or (
                positions[i] >= 0 and index[i] >= self.source.parts[positions[i]].rows
            ):
                raise IndexError(f"there is no row {index[i]} in segment {positions[i]}")
        cdef Memory memory = Memory()
        cdef Table taken
        cdef Guard guard
        with nogil:
            if guard_try(&guard):
                take_addresses(
                    &memory.heap, &self.source, plan.plan.outputs, &positions[0], &index[0],
                    index.shape[0], threads, &taken,
                )
        finish(&guard)
        return export_table(&taken, plan.schema)

    def candidate_pages(self, filter):
        cdef Memory memory = Memory()
        cdef Filter *compiled = <Filter *>memory.zeroed(1, sizeof(Filter))
        compile_filter(filter, self.kinds, memory, compiled)
        cdef const Part *part
        cdef uint32_t[::1] out
        cdef size_t position, count = 0
        cdef Guard guard
        found = []
        for position in range(self.source.part_count):
            part = &self.source.parts[position]
            out = pages = np.empty(part.rows // C_PAGE_ROWS + 1, np.uint32)
            if guard_try(&guard):
                count = filter_candidate_pages(compiled, part, &out[0])
            finish(&guard)
            found.append(pages[:count])
        return found

    def get(self, key, fields):
        self.check_key(len(key))
        cdef Memory memory = Memory()
        cdef Value *wanted = <Value *>memory.zeroed(len(key), sizeof(Value))
        for i, part in enumerate(key):
            wanted[i] = to_value(part, self.key_kind(i), memory)
        cdef Vector *spare = NULL
        cdef int32_t position = -1
        cdef uint32_t row
        cdef Guard guard
        if guard_try(&guard):
            spare = vector_new(&memory.heap)
            position = lookup_key(&self.source, wanted, spare, &row)
        finish(&guard)
        if position < 0:
            return None
        cdef Value value
        cdef unsigned field
        values = []
        for field in fields:
            if field >= <unsigned>self.source.field_count:
                raise IndexError(f"there is no field {field}")
            if guard_try(&guard):
                value = lookup_value(&self.source, position, row, field, spare)
            finish(&guard)
            values.append(from_value(value, self.source.fields[field].kind))
        return values
