"""Checking every byte that a database has stored."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from sqlite3 import Connection

from pystore.catalog import Catalog, Snapshot, expiry, log
from pystore.catalog.head import TableRow
from pystore.catalog.records import DamagedCatalogError, unsealed
from pystore.errors import CorruptionError, NotFoundError, StorageError, VersionExpiredError

# Opening has already checked `head` and `tables`.
_SEALED_TABLES = ("histories", "commits", "checkpoints", "garbage", "labels", "objects")


def find_problems(catalog: Catalog) -> list[str]:
    """Reads through a handle of its own, so that nothing cached can hide damage on disk."""
    catalog.connections.check_open()
    problems: list[str] = []
    directory = catalog.directory
    with (
        _noting(problems),
        closing(
            Catalog(directory.root, catalog.settings, read_only=True, system=directory.system)
        ) as fresh,
    ):
        snapshot = fresh.snapshot()
        with _noting(problems):
            fresh.connections.read(_check_structure)
        for table in _SEALED_TABLES:
            with _noting(problems):
                fresh.connections.read(partial(_check_rows, table))
        for row in snapshot.head.tables.values():
            _check_table(fresh, snapshot, row, problems)
    return list(dict.fromkeys(problems))


@contextmanager
def _noting(problems: list[str], where: str = "") -> Iterator[None]:
    try:
        yield
    except (CorruptionError, StorageError, NotFoundError, VersionExpiredError) as error:
        problems.append(f"{where}{error}")


def _check_structure(connection: Connection) -> None:
    findings = [text for (text,) in connection.execute("PRAGMA integrity_check(5)").fetchall()]
    if findings != ["ok"]:
        raise DamagedCatalogError("; ".join(findings).replace("\n", " "))


def _check_rows(table: str, connection: Connection) -> None:
    with closing(connection.execute(f"SELECT * FROM {table}")) as rows:
        for row in rows:
            unsealed(row)


def _check_table(catalog: Catalog, snapshot: Snapshot, row: TableRow, problems: list[str]) -> None:
    def floor() -> int:
        history = catalog.connections.read(lambda connection: log.read_history(connection, row.id))
        return expiry.NEVER if history is None else history.floor

    where = f"table {row.name!r}: "
    with _noting(problems, where):
        for entry in snapshot.table(row.name).entries.values():
            with _noting(problems, where):
                catalog.cache.read_verified(entry.stored, row.id)
        oldest = floor()
        for item in catalog.connections.read(partial(expiry.read_garbage, table_id=row.id)):
            if item.needed_until > oldest and item.retired <= snapshot.version:
                found: list[str] = []
                with _noting(found, f"an old version of {where}"):
                    catalog.cache.read_verified(item.stored, None)
                if found and item.needed_until > floor():  # or else a vacuum has just freed it
                    problems += found
