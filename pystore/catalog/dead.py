"""The dead rows of one segment."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Rows: TypeAlias = NDArray[np.uint32]
Mask: TypeAlias = NDArray[np.uint8]

MAX_DELTAS = 128
_SMALL_DELTA = 4096  # bytes; one that is larger, and outweighs the mask, goes into it at once


class DeadRows(NamedTuple):
    """A mask and the deltas since, so that adding a few rows does not copy the mask."""

    total: int = 0
    base: Mask | None = None
    deltas: tuple[Rows, ...] = ()

    def plus(self, rows: Rows, segment_rows: int) -> "DeadRows":
        """`rows` must all be live."""
        dead = DeadRows(self.total + len(rows), self.base, (*self.deltas, rows))
        if len(dead.deltas) <= MAX_DELTAS and rows.nbytes <= max(segment_rows // 8, _SMALL_DELTA):
            return dead
        return DeadRows(dead.total, dead.mask(segment_rows))

    def mask(self, segment_rows: int) -> Mask:
        """One bit a row, as `View` takes it. It must not be changed."""
        if self.base is not None and not self.deltas:
            return self.base
        bits = np.zeros(segment_rows, np.bool_)
        if self.deltas:
            bits[np.concatenate(self.deltas, dtype=np.intp)] = True
        mask = np.packbits(bits, bitorder="little")
        return mask if self.base is None else mask | self.base

    def since(self, earlier: "DeadRows", segment_rows: int) -> Rows:
        """The rows that are dead here and were live in `earlier`, ascending."""
        return rows_of(self.mask(segment_rows) & ~earlier.mask(segment_rows), segment_rows)


def rows_of(mask: Mask, segment_rows: int) -> Rows:
    bits = np.unpackbits(mask, count=segment_rows, bitorder="little")
    return np.flatnonzero(bits.view(np.bool_)).astype(np.uint32)
