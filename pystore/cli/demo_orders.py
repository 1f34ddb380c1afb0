"""The demo's generated orders."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pyarrow as pa

from pystore.schema.types import Array

COLUMNS: dict[str, pa.DataType] = {
    "id": pa.int64(),
    "day": pa.date32(),
    "city": pa.string(),
    "product": pa.string(),
    "status": pa.string(),
    "quantity": pa.int32(),
    "price": pa.decimal128(9, 2),
}
_CITIES = ["Tokyo", "Lagos", "Lima", "Delhi", "Oslo", "Cairo", "Hanoi", "Quito", "Perth", "Porto"]
_PRODUCTS = [
    " ".join(words)
    for words in product(
        ["wool", "linen", "cotton", "silk", "denim"], ["coat", "scarf", "shirt", "hat", "socks"]
    )
]
_FIRST_DAY = 19_723  # 2024-01-01
_DAYS = 731
_BATCH_ROWS = 500_000


def _pick(random: np.random.Generator, values: Sequence[str], count: int) -> Array:
    """The first values are the most common."""
    positions = (random.random(count) ** 2 * len(values)).astype(np.int32)
    return pa.array(values).take(positions)


def batches(rows: int) -> Iterator[pa.RecordBatch]:
    random = np.random.default_rng(0)
    for start in range(0, rows, _BATCH_ROWS):
        ids = np.arange(start, min(start + _BATCH_ROWS, rows))
        columns: list[Array] = [
            pa.array(ids),
            pa.array((_FIRST_DAY + ids * _DAYS // rows).astype(np.int32)).cast(pa.date32()),
            _pick(random, _CITIES, len(ids)),
            _pick(random, _PRODUCTS, len(ids)),
            _pick(random, ["shipped", "packed", "new"], len(ids)),
            pa.array(random.integers(1, 11, len(ids), dtype=np.int32)),
            pa.array(np.round(random.lognormal(3.5, 0.7, len(ids)), 2)),
        ]
        yield pa.record_batch(columns, names=list(COLUMNS))


def returns(rows: int) -> pa.Table:
    """New statuses for one order in fifty."""
    ids = np.random.default_rng(1).choice(rows, max(rows // 50, 1), replace=False)
    return pa.table({"id": pa.array(ids), "status": pa.repeat("returned", len(ids))})
