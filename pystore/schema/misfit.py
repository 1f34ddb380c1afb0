"""The signal that a value does not fit its type, on its way to whoever knows the column."""

import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80


class MisfitError(Exception):
    def __init__(self, row: int, reason: str) -> None:
        super().__init__(reason)
        self.row = row
        self.reason = reason


def shown(value: object) -> str:
    """A value for a message, cut short."""
    return _SHORT.repr(value)


@contextmanager
def renumbered(outer_row: Callable[[int], int]) -> Iterator[None]:
    """Translates the row of a misfit found in a part to its row in the whole."""
    try:
        yield
    except MisfitError as misfit:
        misfit.row = int(outer_row(misfit.row))
        raise


def first_failure(count: int, works: Callable[[int, int], bool]) -> int:
    """The first row to blame, given that `works(0, count)` is false."""
    start, stop = 0, count
    while stop - start > 1:
        middle = (start + stop) // 2
        if works(start, middle):
            start = middle
        else:
            stop = middle
    return start
