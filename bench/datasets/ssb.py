"""The Star Schema Benchmark (O'Neil, O'Neil and Chen), joined into one table of 38 columns."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from numpy.typing import NDArray

from bench.datasets.dataset import Dataset, write_parquet

ROWS_PER_SCALE = 6_000_000
USUAL_ROWS = 3 * ROWS_PER_SCALE
REGIONS = {
    "AFRICA": ["ALGERIA", "ETHIOPIA", "KENYA", "MOROCCO", "MOZAMBIQUE"],
    "AMERICA": ["ARGENTINA", "BRAZIL", "CANADA", "PERU", "UNITED STATES"],
    "ASIA": ["CHINA", "INDIA", "INDONESIA", "JAPAN", "VIETNAM"],
    "EUROPE": ["FRANCE", "GERMANY", "ROMANIA", "RUSSIA", "UNITED KINGDOM"],
    "MIDDLE EAST": ["EGYPT", "IRAN", "IRAQ", "JORDAN", "SAUDI ARABIA"],
}
NATIONS = [nation for nations in REGIONS.values() for nation in nations]

_SEGMENTS = ["AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"]
_PRIORITIES = ["1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECI", "5-LOW"]
_SHIP_MODES = ["AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"]
_TYPES = [
    " ".join(words)
    for words in product(
        ["ECONOMY", "LARGE", "MEDIUM", "PROMO", "SMALL", "STANDARD"],
        ["ANODIZED", "BRUSHED", "BURNISHED", "PLATED", "POLISHED"],
        ["BRASS", "COPPER", "NICKEL", "STEEL", "TIN"],
    )
]
_CONTAINERS = [
    " ".join(words)
    for words in product(
        ["JUMBO", "LG", "MED", "SM", "WRAP"],
        ["BAG", "BOX", "CAN", "CASE", "DRUM", "JAR", "PACK", "PKG"],
    )
]
# The specification has 92 colour names. No query reads them, so only their number matters.
_COLORS = [
    shade + hue
    for shade, hue in product(
        ["", "dark", "light", "pale"],
        [
            *("amber", "azure", "beige", "black", "blue", "brown", "coral", "cyan", "gold"),
            *("green", "grey", "ivory", "lime", "navy", "olive", "orange", "pink", "plum"),
            *("red", "rose", "tan", "violet", "yellow"),
        ],
    )
]
_CATEGORIES = frozenset(
    ["lo_orderpriority", "lo_shipmode", "c_mktsegment"]
    + [f"{side}_{place}" for side in "cs" for place in ("city", "nation", "region")]
    + [f"p_{name}" for name in ("mfgr", "category", "brand", "color", "type", "container")]
)
_ORDER_DAYS = 2406  # 1992-01-01 to 1998-08-02
_ORDERS_PER_PIECE = 250_000


def city(nation: str, number: int) -> str:
    return f"{nation[:9]:<9}{number}"


def ssb_flat(rows: int = USUAL_ROWS) -> Dataset:
    """The table `flat`."""

    def generate(folder: Path) -> None:
        write_parquet(folder / "flat.parquet", _flat_pieces(rows))

    keys = {"flat": ("lo_orderdate", "lo_orderkey")}
    return Dataset(f"ssb-{rows}", keys, generate, _CATEGORIES)


def _pick(random: Generator, values: Sequence[str], count: int) -> "pa.Array[Any]":
    return pa.array(values).take(random.integers(0, len(values), count))


def _companies(random: Generator, prefix: str, title: str, count: int) -> pa.Table:
    nations = random.integers(0, len(NATIONS), count).tolist()
    letters = np.frombuffer(
        b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ, ", "B"
    )
    phones = random.integers([100, 100, 1000], [1000, 1000, 10000], (count, 3))
    columns = {
        "name": [f"{title}#{number:09}" for number in range(1, count + 1)],
        "address": [
            random.choice(letters, length).tobytes().decode()
            for length in random.integers(6, 25, count)
        ],
        "city": [city(NATIONS[nation], int(random.integers(10))) for nation in nations],
        "nation": [NATIONS[nation] for nation in nations],
        "region": [list(REGIONS)[nation // 5] for nation in nations],
        "phone": [
            f"{nation + 10}-{a}-{b}-{c}" for nation, (a, b, c) in zip(nations, phones, strict=True)
        ],
    }
    return pa.table({f"{prefix}_{name}": values for name, values in columns.items()})


def _parts(random: Generator, count: int) -> pa.Table:
    brands = random.integers([1, 1, 1], [6, 6, 41], (count, 3)).tolist()
    return pa.table(
        {
            "p_name": _pick(random, [" ".join(pair) for pair in product(_COLORS, _COLORS)], count),
            "p_mfgr": pa.array([f"MFGR#{maker}" for maker, _, _ in brands]),
            "p_category": pa.array([f"MFGR#{maker}{category}" for maker, category, _ in brands]),
            "p_brand": pa.array(["MFGR#{}{}{}".format(*brand) for brand in brands]),
            "p_color": _pick(random, _COLORS, count),
            "p_type": _pick(random, _TYPES, count),
            "p_size": pa.array(random.integers(1, 51, count, dtype=np.int8)),
            "p_container": _pick(random, _CONTAINERS, count),
        }
    )


def _lines_per_order(random: Generator, rows: int) -> NDArray[np.int64]:
    """From 1 to 7 each, and `rows` in all."""
    lines = random.integers(1, 8, rows // 3 + 1000)
    totals = np.cumsum(lines)
    last = int(np.searchsorted(totals, rows))
    lines[last] -= totals[last] - rows
    return lines[: last + 1]


def _line_orders(
    random: Generator,
    orders: NDArray[np.int64],
    days: NDArray[np.int64],
    lines: NDArray[np.int64],
    sizes: tuple[int, int, int],
) -> pa.Table:
    """The fact rows of some orders. `sizes` counts the customers, suppliers and parts."""
    customers, suppliers, parts = sizes
    count = int(lines.sum())
    order = np.repeat(np.arange(len(orders)), lines)
    starts = np.cumsum(lines) - lines
    calendar = np.datetime64("1992-01-01") + np.arange(_ORDER_DAYS + 91)
    dates = np.char.replace(calendar.astype(str), "-", "").astype(np.int32)

    # As in TPC-H, only 8 of each 32 order keys are used, and every third customer orders nothing.
    order_key = orders // 8 * 32 + orders % 8 + 1
    customer = random.integers(0, customers // 3 * 2, len(orders)) * 3 // 2 + 1
    part = random.integers(1, parts + 1, count)
    retail_price = 90_000 + part // 10 % 20_001 + 100 * (part % 1000)
    quantity = random.integers(1, 51, count, dtype=np.int8)
    discount = random.integers(0, 11, count, dtype=np.int8)
    tax = random.integers(0, 9, count, dtype=np.int8)
    price = retail_price * quantity
    revenue = price * (100 - discount) // 100
    total = np.add.reduceat(revenue * (100 + tax) // 100, starts)
    columns: dict[str, Any] = {
        "lo_orderkey": order_key[order].astype(np.int32),
        "lo_linenumber": (np.arange(count) - starts[order] + 1).astype(np.int8),
        "lo_custkey": customer[order].astype(np.int32),
        "lo_partkey": part.astype(np.int32),
        "lo_suppkey": random.integers(1, suppliers + 1, count, dtype=np.int32),
        "lo_orderdate": dates[days[order]],
        "lo_orderpriority": _pick(random, _PRIORITIES, len(orders)).take(order),
        "lo_shippriority": np.zeros(count, np.int8),
        "lo_quantity": quantity,
        "lo_extendedprice": price.astype(np.int32),
        "lo_ordtotalprice": total[order].astype(np.int32),
        "lo_discount": discount,
        "lo_revenue": revenue.astype(np.int32),
        "lo_supplycost": (retail_price * 6 // 10).astype(np.int32),
        "lo_tax": tax,
        "lo_commitdate": dates[days[order] + random.integers(30, 91, count)],
        "lo_shipmode": _pick(random, _SHIP_MODES, count),
    }
    return pa.table(columns)


def _flat_pieces(rows: int) -> Iterator[pa.Table]:
    random = np.random.default_rng(1992)
    scale = rows / ROWS_PER_SCALE
    # The floors keep every city and brand present in tiny tables.
    customers = _companies(random, "c", "Customer", max(3000, round(30_000 * scale)))
    customers = customers.append_column("c_mktsegment", _pick(random, _SEGMENTS, len(customers)))
    suppliers = _companies(random, "s", "Supplier", max(2000, round(2000 * scale)))
    part_scale = math.floor(1 + math.log2(scale)) if scale >= 1 else max(scale, 0.05)
    parts = _parts(random, round(200_000 * part_scale))
    sizes = (len(customers), len(suppliers), len(parts))

    lines = _lines_per_order(random, rows)
    days = random.integers(0, _ORDER_DAYS, len(lines))
    by_day = np.argsort(days, kind="stable")
    for start in range(0, len(by_day), _ORDERS_PER_PIECE):
        orders = by_day[start : start + _ORDERS_PER_PIECE]
        flat = _line_orders(random, orders, days[orders], lines[orders], sizes)
        for key, dimension in (
            ("lo_custkey", customers),
            ("lo_suppkey", suppliers),
            ("lo_partkey", parts),
        ):
            joined = dimension.take(flat[key].to_numpy() - 1)
            for name in joined.column_names:
                flat = flat.append_column(name, joined[name])
        yield flat
