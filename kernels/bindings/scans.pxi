# Running plans.

# Rows before an OFFSET are computed and dropped in pieces of this size.
cdef size_t SKIPPING_BYTES = 16 << 20


cdef size_t to_count(count) except? 0:
    return NO_LIMIT if count is None else min(count, <object>NO_LIMIT)


cdef class Scan:
    cdef CScan scan
    cdef Filter filter
    cdef Figures totals
    cdef Source source
    cdef Plan plan
    cdef Memory memory
    cdef bint started

    def __cinit__(
        self, Source source not None, Plan plan not None, filter=None, *, limit=None, offset=0,
        segments=None, rows=None, gather_below=None, bint reorder=True, int threads=1,
        memory_limit=None,
    ):
        self.source, self.plan, self.memory = source, plan, Memory()
        plan.reader.check_fields(source.kinds)
        compile_filter(filter, source.kinds, self.memory, &self.filter)
        cdef Pass *first = &self.scan.first
        first.source, first.filter, first.plan = &source.source, &self.filter, &plan.plan
        first.reorder, first.threads = reorder, max(threads, 1)
        self.scan.limit, self.scan.offset = to_count(limit), min(to_count(offset), NO_LIMIT // 2)
        self.scan.budget.limit = to_count(memory_limit)
        cdef int32_t *positions
        cdef double *shares
        cdef size_t i, position
        if segments is not None:
            positions = <int32_t *>self.memory.zeroed(len(segments), sizeof(int32_t))
            for i, position in enumerate(segments):
                if position >= source.source.part_count:
                    raise IndexError(f"there is no segment {position}")
                positions[i] = position
            first.positions, first.position_count = positions, len(segments)
        if rows is not None:
            first.first_row = rows[0] if rows[0] < rows[1] else UINT32_MAX
            first.row_count = max(rows[1] - rows[0], 1)
        if gather_below is not None:
            shares = <double *>self.memory.zeroed(len(source.kinds), sizeof(double))
            for i in range(len(source.kinds)):
                shares[i] = gather_below[i]
            first.gather_below = shares

    def __dealloc__(self):
        heap_release(&self.scan.heap)

    cdef int start(self) except -1:
        if self.started:
            raise ValueError("a scan runs once")
        self.started = True
        return 0

    cdef object next_table(self, size_t size):
        cdef Table table
        cdef size_t start = 0, stop = 0
        cdef Guard guard
        with nogil:
            if guard_try(&guard):
                scan_next(&self.scan, size, &table, &start, &stop)
        finish(&guard)
        rows = export_table(&table, self.plan.schema)
        return rows if stop - start == table.rows else rows.slice(start, stop - start)

    def read_all(self):
        if self.scan.offset > C_PAGE_ROWS:
            pieces = list(self.tables(SKIPPING_BYTES))
            return pa.concat_tables(pieces) if pieces else self.plan.schema.empty_table()
        self.start()
        try:
            return self.next_table(0)
        finally:
            self.settle()

    def tables(self, size_t size):
        self.start()
        try:
            while not self.scan.done:
                rows = self.next_table(max(size, 1))
                if rows.num_rows:
                    yield rows
        finally:
            self.settle()

    cdef int settle(self) except -1:
        """Keeps the figures and frees the rest, since a result may hold its scan for long."""
        scan_tally(&self.scan, self.figures())
        heap_release(&self.scan.heap)
        self.scan.first.workers = NULL
        return 0

    cdef Figures *figures(self) except NULL:
        cdef Memory memory = self.memory
        if not self.totals.clauses:
            self.totals.accesses = <Access *>memory.zeroed(len(self.source.kinds), sizeof(Access))
            self.totals.parts_read = <uint8_t *>memory.zeroed(self.source.source.part_count, 1)
            self.totals.clauses = <ClauseStats *>memory.zeroed(
                self.filter.count, sizeof(ClauseStats)
            )
        return &self.totals

    @property
    def stats(self):
        cdef Figures *totals = self.figures()
        scan_tally(&self.scan, totals)
        cdef int fields = self.source.source.field_count
        leaves = [
            language.FilterStats(**<dict>totals.clauses[i])
            for i in range(self.filter.count)
            if self.filter.clauses[i].type == CLAUSE_TEST
        ]
        return language.ScanStats(
            tuple([i for i in range(self.source.source.part_count) if totals.parts_read[i]]),
            totals.rows.rows_scanned,
            totals.rows.rows_passed,
            totals.rows.pruned_by_key,
            totals.rows.pruned_by_zones,
            totals.rows.pruned_by_indexes,
            tuple(leaves),
            tuple([totals.accesses[i].gathered for i in range(fields)]),
            tuple([totals.accesses[i].decoded for i in range(fields)]),
        )
