"""The newest version of the database: which tables it has, and the version of each."""

import zlib
from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

from pystore.catalog.records import DamagedCatalogError, sealed, unsealed
from pystore.catalog.state import DIGEST_MODULUS
from pystore.schema import fold_case


class TableRow(NamedTuple):
    id: int  # the version that created it
    name: str
    version: int


class Head(NamedTuple):
    """Its dicts are never changed."""

    version: int
    names_version: int  # of the last commit that created or dropped a table
    digest: int
    tables: dict[int, TableRow]
    ids: dict[str, int]  # by folded name

    @staticmethod
    def empty() -> "Head":
        """Versions start at 1, since 0 marks a pin that is not in use."""
        return Head(1, 1, 0, {}, {})

    @staticmethod
    def of(version: int, names_version: int, rows: Iterable[TableRow]) -> "Head":
        tables = {row.id: row for row in rows}
        digest = sum(map(_digest, tables.values())) % DIGEST_MODULUS
        ids = {fold_case(row.name): row.id for row in tables.values()}
        return Head(version, names_version, digest, tables, ids)

    def advanced(self, version: int, changed: Iterable[TableRow]) -> "Head":
        """The head after commits that neither create nor drop a table."""
        tables, digest = self.tables.copy(), self.digest
        for row in changed:
            digest += _digest(row) - _digest(tables.get(row.id, row))
            tables[row.id] = row
        return Head(version, self.names_version, digest % DIGEST_MODULUS, tables, self.ids)


def _digest(row: TableRow) -> int:
    return zlib.crc32(b"%d %d" % (row.id, row.version))


def read_head(connection: Connection, known: Head) -> Head:
    """Reads only what differs from `known`, which must not be newer than the transaction."""
    found = connection.execute("SELECT version, names_version, digest, checksum FROM head")
    rows = found.fetchall()
    if len(rows) != 1:
        raise DamagedCatalogError("its newest version is not recorded")
    version, names_version, digest = unsealed(rows[0])
    if version == known.version:
        return known
    if version < known.version:
        raise DamagedCatalogError(f"it went back from version {known.version} to {version}")
    same_names = names_version == known.names_version
    found = connection.execute(
        "SELECT * FROM tables WHERE version > ?", (known.version if same_names else 0,)
    )
    tables = [TableRow(*unsealed(row)) for row in found.fetchall()]
    head = (
        known.advanced(version, tables) if same_names else Head.of(version, names_version, tables)
    )
    if head.digest != digest:
        raise DamagedCatalogError("its list of tables does not match its digest")
    return head


def write_head(connection: Connection, head: Head, changed: Iterable[TableRow] = ()) -> None:
    connection.execute(
        "REPLACE INTO head VALUES (0, ?, ?, ?, ?)",
        sealed(head.version, head.names_version, head.digest),
    )
    for row in changed:
        connection.execute("REPLACE INTO tables VALUES (?, ?, ?, ?)", sealed(*row))
