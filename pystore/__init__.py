"""An embedded analytical table store.

>>> import pystore as ps
>>> with ps.open("shop.db") as db:
...     orders = db.create_table("orders", {"id": "int64", "price": "float64"})
...     version = orders.write({"id": [1, 2], "price": [9.5, 20.0]})
...     db.sql("SELECT sum(price) AS total FROM orders").to_pylist()
[{'total': 29.5}]
"""

from pystore import simd
from pystore.cursor import Cursor
from pystore.database import Database, open
from pystore.errors import (
    ConflictError,
    CorruptionError,
    Error,
    LimitError,
    MemoryLimitError,
    NotFoundError,
    QueryError,
    SchemaError,
    StorageError,
    VersionExpiredError,
)
from pystore.maintain import ColumnInfo, TableInfo
from pystore.query import Result
from pystore.schema import Hash, List, Range
from pystore.schema.archive_rule import ArchiveRule
from pystore.table import Table
from pystore.transaction import Transaction

__all__ = [
    "ArchiveRule",
    "ColumnInfo",
    "ConflictError",
    "CorruptionError",
    "Cursor",
    "Database",
    "Error",
    "Hash",
    "LimitError",
    "List",
    "MemoryLimitError",
    "NotFoundError",
    "QueryError",
    "Range",
    "Result",
    "SchemaError",
    "StorageError",
    "Table",
    "TableInfo",
    "Transaction",
    "VersionExpiredError",
    "open",
    "simd",
]
