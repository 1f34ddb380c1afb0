"""How much of the archive a read fetches at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import NamedTuple

import numpy as np

from pystore.archive import Wanted
from pystore.native import PAGE_ROWS
from pystore.native.program import Field
from pystore.query.tiered.needs import Need, size_in_memory
from pystore.query.tiered.source import TieredSource

_MOST_PAGES_AHEAD = 32


class Window(NamedTuple):
    """What is fetched together, and scanned before more is."""

    needs: Sequence[Need]
    rows: tuple[int, int] | None = None  # if it is a part of one segment


def whole_segments(
    source: TieredSource, needs: Iterable[Need], want: Callable[[Need], Wanted]
) -> Iterator[Window]:
    """For a read that goes on to the end: as much as may be held."""
    size = source.fetcher.window
    for batch in source.batches(needs, lambda need: size_in_memory(want(need))):
        if len(batch) == 1 and size_in_memory(want(batch[0])) > size:
            yield from parts(batch[0], want, size)
        else:
            yield Window(batch)


def growing(needs: Iterable[Need], want: Callable[[Need], Wanted], size: int) -> Iterator[Window]:
    """For a read that may stop at any time: 1, 1, 2, 3, 4, 6... pages of rows, up to `size`."""

    def lengths() -> Iterator[int]:
        length = 2
        while True:
            yield length
            length = min(length * 3 // 2, size + 1)

    pace = chain([1, 1], lengths())
    for need in needs:
        yield from parts(need, want, size, pace)


def parts(
    need: Need, want: Callable[[Need], Wanted], size: int, lengths: Iterator[int] | None = None
) -> Iterator[Window]:
    """Windows of at most about `size` bytes, and of at most `lengths` pages of rows."""
    most = max(len(need.row_pages) * size // (size_in_memory(want(need)) + 1), 1)
    lengths = lengths or repeat(most)
    row_pages = iter(need.row_pages.tolist())
    for first in row_pages:
        stop = max([first, *islice(row_pages, min(next(lengths), most) - 1)]) + 1
        yield Window([need.within(first, stop)], (first * PAGE_ROWS, stop * PAGE_ROWS))


class ReadAhead:
    """Fetches for a scan that decides for itself which pages of a segment it reads.

    A page of the filter's columns or of `fields` brings the next ones along, more each time.
    """

    def __init__(
        self, source: TieredSource, need: Need, fields: Sequence[Field], hold: Callable[[int], None]
    ) -> None:
        """`hold` is told the size of each page that the segment is given."""
        self._source, self._need, self._fields, self._hold = source, need, fields, hold
        self._length = 1
        self._ahead: dict[int, bytes] = {}

    def fetch(self, page: int) -> bytes:
        stub = self._need.entry.stub
        stored = self._ahead.pop(page, None)
        if stored is None:
            wanted = Wanted(stub, np.array([page, *self._following(page)]))
            [ahead] = self._source.fetcher.fetch([wanted], self._source.meter)
            stored = ahead.pop(page)
            self._hold(sum(map(len, ahead.values())))
            self._ahead |= ahead
        self._hold(int(stub.places["size"][page]))
        return stub.expand(page, stored)

    def _following(self, page: int) -> list[int]:
        need = self._need
        for field in (*need.tested, *self._fields):
            for first in np.flatnonzero(
                need.entry.segment.pages(field.id)[:-1, 0] == page
            ).tolist():
                window = need.within(first, first + self._length)
                self._length = min(2 * self._length, _MOST_PAGES_AHEAD)
                pages: list[int] = window.to_test_and_read(self._fields).pages.tolist()
                return pages
        return []
