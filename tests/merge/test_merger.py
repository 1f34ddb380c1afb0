import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from pystore.merge import Run, cut, merge_runs, merge_sorted, spill
from tests.api.tables import segment_files

SCHEMA = pa.schema([("a", pa.int64()), ("b", pa.string()), ("origin", pa.int64())])
KEYS = st.tuples(st.none() | st.integers(0, 4), st.none() | st.sampled_from(["", "x", "xy"]))


def nulls_last(row):
    return [
        (value is None, value or type_()) for value, type_ in zip(row, (int, str), strict=False)
    ]


def as_table(rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


def pieces(table, length):
    return (table.slice(start, length) for start in range(0, table.num_rows + 1, length))


@given(st.lists(st.lists(KEYS, max_size=30), max_size=6), st.integers(1, 9), st.integers(1, 300))
def test_merging_is_a_stable_sort(runs, piece_rows, size):
    numbers = iter(range(1000))
    runs = [[(*key, next(numbers)) for key in sorted(run, key=nulls_last)] for run in runs]
    streams = [pieces(as_table(run), piece_rows) for run in runs]
    merged = pa.concat_tables([as_table([]), *merge_sorted(streams, [0, 1], size)])
    assert merged == as_table(sorted((row for run in runs for row in run), key=nulls_last))


def test_without_a_key_streams_follow_one_another():
    streams = [pieces(pa.table({"n": range(start, start + 10)}), 3) for start in (20, 0, 10)]
    merged = pa.concat_tables(merge_sorted(streams, [], 8))
    assert merged["n"].to_pylist() == [*range(20, 30), *range(20)]


def test_streams_that_do_not_overlap_are_not_copied():
    tables = [pa.table({"n": np.arange(start, start + 1000)}) for start in (2000, 0, 1000)]
    merged = pa.concat_tables(merge_sorted([pieces(table, 100) for table in tables], [0], 800))
    assert merged["n"].to_pylist() == list(range(3000))
    addresses = {chunk.buffers()[1].address for chunk in merged["n"].chunks}
    assert addresses == {table["n"].chunk(0).buffers()[1].address for table in tables}


def test_finely_interleaved_streams_move_in_large_steps():
    streams = [pieces(pa.table({"n": np.arange(at, 160_000, 16)}), 1000) for at in range(16)]
    steps = list(merge_sorted(streams, [0], 4000))
    assert pa.concat_tables(steps)["n"].to_pylist() == list(range(160_000))
    assert len(steps) <= 20


def test_more_runs_than_fit_in_memory_are_merged_in_passes(db):
    random = np.random.default_rng(1)
    tables = [
        pa.table({"key": np.sort(random.integers(0, 500, 5000)), "run": np.full(5000, number)})
        for number in range(40)
    ]
    reading, most = set(), []

    def run(number):
        def read(size):
            reading.add(number)
            most.append(len(reading))
            yield from pieces(tables[number], size // 16)
            reading.remove(number)

        return Run(read, 16)

    with db._catalog.segment_writer() as writer:
        merged = pa.concat_tables(merge_runs(list(map(run, range(40))), [0], 400_000, writer))
    assert merged == pa.concat_tables(tables).sort_by("key")
    assert max(most) <= 5


def test_a_spill_frees_its_files_as_it_is_read(db):
    table = pa.table({"n": np.sort(np.random.default_rng(2).integers(0, 2**62, 300_000))})
    with db._catalog.segment_writer() as writer:
        run = spill([table], writer, 800_000)
        assert len(segment_files(db)) == 3
        assert pa.concat_tables(run.read(100_000)) == table
        assert segment_files(db) == []


def test_cut_regroups_by_rows_and_by_bytes():
    table = pa.table({"n": np.arange(1000)})
    assert [len(part) for part in cut(pieces(table, 70), 10**6, 400)] == [400, 400, 200]
    by_size = list(cut([table], 2400, 10**6))
    assert [len(part) for part in by_size] == [301, 301, 301, 97]
    assert pa.concat_tables(by_size) == table
