"""Giving the catalog file's unused space back. These run under the commit lock."""

from sqlite3 import Connection

# Commits reuse free pages, so some are worth keeping.
_SPARE_PAGES = 256
_PAGES_AT_ONCE = 256


def has_excess_pages(connection: Connection) -> bool:
    [(free,)] = connection.execute("PRAGMA freelist_count").fetchall()
    [(total,)] = connection.execute("PRAGMA page_count").fetchall()
    return bool(free > max(_SPARE_PAGES, total // 4))


def release_some_pages(connection: Connection) -> None:
    """Few enough that writers do not wait long."""
    connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")


def release_all_pages(connection: Connection) -> None:
    connection.executescript("PRAGMA incremental_vacuum")
    _empty_log(connection)


def erase_deleted_bytes(connection: Connection) -> bool:
    """Builds the file anew, with no trace of deleted rows. False if a reader is in the way."""
    connection.executescript("VACUUM")
    return _empty_log(connection)


def _empty_log(connection: Connection) -> bool:
    [(busy, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    return not busy
