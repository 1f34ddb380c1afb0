"""Which pages of archived segments a read needs, going by their zones."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pystore import native
from pystore.archive import Pages, Wanted
from pystore.catalog import SegmentEntry
from pystore.catalog.dead import Rows
from pystore.native.program import AllOf, Field, Filter, Holds, Kind, Within
from pystore.query.intervals import complement, union
from pystore.query.values import columns_in
from pystore.schema import array_to_scalars, kind_of

_MOST_INTERVALS = 1024

_Integer = TypeVar("_Integer", np.int64, np.uint32)


class Need(NamedTuple):
    """Some pages of rows of one archived segment."""

    position: int  # in its source
    entry: SegmentEntry
    row_pages: Rows  # ascending
    tested: Mapping[Field, Rows]  # those in which a filter reads the field: zones decide the rest

    def to_test(self) -> Wanted:
        return self._wanted(self.tested.items())

    def to_read(self, fields: Iterable[Field]) -> Wanted:
        return self._wanted((field, self.row_pages) for field in fields)

    def to_test_and_read(self, fields: Iterable[Field]) -> Wanted:
        return self._wanted([*self.tested.items(), *((field, self.row_pages) for field in fields)])

    def within(self, start: int, stop: int) -> "Need":
        """The part from one page of rows up to but not including another."""

        def clip(pages: Rows) -> Rows:
            return pages[(start <= pages) & (pages < stop)]

        tested = {field: clip(pages) for field, pages in self.tested.items()}
        return self._replace(row_pages=clip(self.row_pages), tested=tested)

    def _wanted(self, columns: Iterable[tuple[Field, Rows]]) -> Wanted:
        numbers: list[Pages] = [np.empty(0, np.int64)]
        for field, row_pages in columns:
            pages = self.entry.segment.pages(field.id)[:, 0]
            if len(pages) and len(row_pages):
                numbers += [pages[row_pages], pages[-1:]]  # with the dictionary or symbol table
        return Wanted(self.entry.stub, distinct(np.concatenate(numbers)))


def distinct(numbers: NDArray[_Integer]) -> NDArray[_Integer]:
    """Like `np.unique`, whose first call takes longer to import `numpy.ma` than a read takes."""
    numbers = np.sort(numbers)
    return np.concatenate([numbers[:1], numbers[1:][numbers[1:] != numbers[:-1]]])


def size_in_memory(wanted: Wanted) -> int:
    return int(wanted.stub.places["size"][wanted.pages].sum())


def find_needs(
    archived: Mapping[int, SegmentEntry],
    source: native.Source,
    fields: Sequence[Field],
    filter: Filter,
) -> list[Need]:
    """`source` has just the `archived` segments, which are given by their position elsewhere."""
    candidates = source.candidate_pages(filter)
    needs = {
        at: Need(position, entry, candidates[at], {})
        for at, (position, entry) in enumerate(archived.items())
        if len(candidates[at])
    }
    tested: dict[int, dict[Field, Rows]] = {at: {} for at in needs}
    for leaf in _leaves(filter) if needs else ():
        if isinstance(leaf, Within):
            failing = Within(leaf.field, complement(leaf.intervals), not leaf.nulls)
            read, undecided = {leaf.field}, source.candidate_pages(failing)
        else:
            read, undecided = columns_in(leaf.test), candidates
        for at, by_field in tested.items():
            pages = np.intersect1d(candidates[at], undecided[at], assume_unique=True)
            for field in (fields[position] for position in read):
                by_field[field] = distinct(np.concatenate([by_field.get(field, pages), pages]))
    return [need._replace(tested=tested[at]) for at, need in needs.items()]


def _leaves(filter: Filter) -> Iterator[Within | Holds]:
    if isinstance(filter, Within | Holds):
        yield filter
    else:
        for part in filter.parts:
            yield from _leaves(part)


def covering(keys: pa.Table, key: Sequence[int], threads: int) -> Filter:
    """A filter that the rows with these keys pass, and few others, at a bounded size."""
    tests = []
    for at, position in enumerate(key):
        column = keys.select([at])
        order = native.sort_order(column, threads)
        starts = native.key_starts(column, order)
        rows = starts if order is None else order[starts]
        step = -(-len(rows) // _MOST_INTERVALS)
        firsts = np.arange(0, len(rows), step)
        ends = rows[np.concatenate([firsts, np.minimum(firsts + step, len(rows)) - 1])]
        values = native.take_rows(column, ends).column(0).combine_chunks()
        bounds = [as_bounds(value, kind_of(values.type)) for value in array_to_scalars(values)]
        spans = zip(bounds[: len(firsts)], bounds[len(firsts) :], strict=True)
        tests.append(Within(position, union((first[0], last[1]) for first, last in spans)))
    return AllOf(tuple(tests))


def as_bounds(value: object, kind: Kind) -> tuple[object, object]:
    """The interval that holds just this value."""
    if isinstance(value, bytes):
        return value, value + b"\0"
    assert isinstance(value, int | float)
    number = native.float_rank(value) if kind is Kind.FLOAT else value
    return number, number + 1
