"""The fingerprint by which a label knows its data again."""

import hashlib
from collections.abc import Iterable, Mapping

import numpy as np

from pystore import native
from pystore.schema import TableDefinition
from pystore.write.batch import Batch

# Arbitrary, and as unlikely to be some value's hash as any other number.
_NULL = np.uint64(0x8F3A61C4D92E57B1)
_ABSENT = np.uint64(0x35D7E90B6AC1248F)


def params_summary(params: object) -> object:
    """A filter's parameters in a form whose `repr` is the same in every process."""
    if isinstance(params, Mapping):
        return sorted((str(name), params_summary(value)) for name, value in params.items())
    if isinstance(params, Iterable) and not isinstance(params, str | bytes):
        parts = list(map(params_summary, params))
        return sorted(parts, key=repr) if isinstance(params, set | frozenset) else parts
    return params


class RowsDigest:
    """Depends on the values and their order.

    It does not depend on chunks, on the kind of input or the order of its columns, or on columns
    that have been renamed, widened or added since.
    """

    def __init__(self, table: TableDefinition) -> None:
        self._ids = [column.id for column in table.columns]
        self._columns = [hashlib.sha256() for _ in table.columns]
        self._given: set[int] = set()
        self._deletes = hashlib.sha256()

    def add(self, batch: Batch) -> None:
        for position, values in enumerate(batch.rows.columns):
            hashes = native.stable_hashes(values)
            if values.null_count:
                hashes = np.where(values.is_null().to_numpy(), _NULL, hashes)
            absent = batch.absent.get(position)
            if absent is not None:
                hashes = np.where(absent, _ABSENT, hashes)
            if absent is None or not absent.all():
                self._given.add(position)
            self._columns[position].update(hashes.data)
        deletes = batch.deletes
        self._deletes.update(bytes(batch.rows.num_rows) if deletes is None else deletes.tobytes())

    def summary(self) -> list[object]:
        columns = [(self._ids[at], self._columns[at].hexdigest()) for at in sorted(self._given)]
        return [columns, self._deletes.hexdigest()]
