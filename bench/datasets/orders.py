"""The orders table: a key, a time, a city, a price, a quantity and a nearly unique URL."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bench.datasets.dataset import BATCH_ROWS, Dataset, write_parquet

USUAL_ROWS = 10_000_000
CITIES = [f"city-{number:03}" for number in range(300)]
_SECTIONS = ["books", "garden", "games", "kitchen", "music", "outdoor", "shoes", "tools"]
_FIRST_SECOND = 1_704_067_200  # 2024-01-01
_SECONDS_PER_ORDER = 3


def order_rows(ids: NDArray[np.int64], seed: int) -> pa.Table:
    """Orders with these ids and random values. Times rise with the id, give or take a minute."""
    random = np.random.default_rng(seed)
    count = len(ids)
    seconds = _FIRST_SECOND + ids * _SECONDS_PER_ORDER + random.integers(0, 60, count)
    section = pa.array(_SECTIONS).take(random.integers(0, len(_SECTIONS), count))
    item = pa.array(random.integers(0, 100_000_000, count)).cast(pa.string())
    url = pc.call_function(
        "binary_join_element_wise", ["https://shop.example.com", section, "item", item, "/"]
    )
    return pa.table(
        {
            "id": pa.array(ids),
            "time": pa.array(seconds * 1_000_000, pa.timestamp("us")),
            "city": pa.array(CITIES).take(random.integers(0, len(CITIES), count)),
            "price": pa.array(random.integers(100, 100_000, count) / 100),
            "quantity": pa.array(random.integers(0, 1000, count, dtype=np.int32)),
            "url": url,
        }
    )


def _with_gaps(rows: pa.Table, seed: int) -> pa.Table:
    random = np.random.default_rng([seed, 1])
    for name in ("city", "price", "quantity"):
        positions: Any = pa.array(np.arange(len(rows)), mask=random.random(len(rows)) < 0.3)
        rows = rows.set_column(rows.column_names.index(name), name, rows[name].take(positions))
    return rows


def orders(rows: int = USUAL_ROWS, *, unique: bool = False, nulls: bool = False) -> Dataset:
    """The table `orders`, with the ids 0 to `rows` - 1.

    With `nulls`, 30% each of the cities, prices and quantities are missing.
    """

    def piece(start: int) -> pa.Table:
        whole = order_rows(np.arange(start, min(start + BATCH_ROWS, rows)), seed=start)
        return _with_gaps(whole, start) if nulls else whole

    def generate(folder: Path) -> None:
        write_parquet(folder / "orders.parquet", map(piece, range(0, rows, BATCH_ROWS)))

    name = f"orders-{rows}-nulls" if nulls else f"orders-{rows}"
    return Dataset(name, {"orders": ("id",)}, generate, frozenset({"city"}), unique)
