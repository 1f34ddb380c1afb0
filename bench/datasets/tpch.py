"""TPC-H, as written by tpchgen-cli."""

import subprocess
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from bench.datasets.dataset import Dataset

_KEYS = {
    "lineitem": ("l_orderkey", "l_linenumber"),
    "orders": ("o_orderkey",),
    "partsupp": ("ps_partkey",),
    "part": ("p_partkey",),
    "customer": ("c_custkey",),
    "supplier": ("s_suppkey",),
    "nation": ("n_nationkey",),
    "region": ("r_regionkey",),
}
TPCH_TABLES = tuple(_KEYS)
_CATEGORIES = frozenset({"l_returnflag", "l_linestatus", "l_shipinstruct", "l_shipmode"})


def tpch(scale: float = 1, tables: Iterable[str] = TPCH_TABLES) -> Dataset:
    """A scale unit has about 6 million rows in `lineitem`."""

    def generate(folder: Path) -> None:
        program = Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
        subprocess.run([program, "parquet", "-s", str(scale), "--output-dir", folder], check=True)

    keys = {table: _KEYS[table] for table in tables}
    return Dataset(f"tpch-{scale:g}", keys, generate, _CATEGORIES)
