"""Each I/O call fails in turn, and the database is then as it was before or after."""

import itertools
import shutil
import sqlite3
from contextlib import suppress
from datetime import timedelta

import pytest

import pystore as ps
from pystore.storage import System
from tests.api.tables import (
    FILE_ROWS,
    contents,
    noisy_rows,
    rows,
    segment_files,
    settle,
    unique_table,
)
from tests.storage.faults import FaultySystem, open_on, sqlite_error

OPERATIONS = {
    "small write": lambda db: db.table("t").write(rows([1, -1], 9), label="once"),
    "large write": lambda db: db.table("t").write(noisy_rows(range(5, FILE_ROWS + 5), 1)),
    "add_column": lambda db: db.table("t").add_column("more", "int8", default=1),
    "compact": lambda db: db.table("t").compact(),
    "vacuum": lambda db: db.table("t").vacuum(timedelta(0)),
    "drop_table": lambda db: db.drop_table("t"),
}


def everything(db):
    return {name: db.table(name).scan(order_by="id").to_arrow() for name in db.tables()}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_failure_at_any_call_loses_nothing(tmp_path, operation):
    with ps.open(tmp_path / "start") as db:
        table = unique_table(db)
        table.write(noisy_rows(range(FILE_ROWS)))
        table.write(rows([1, 2, 3], 5))
        before = everything(db)
    with ps.open(shutil.copytree(tmp_path / "start", tmp_path / "done")) as db:
        OPERATIONS[operation](db)
        after = everything(db)

    for number in itertools.count():
        path = shutil.copytree(tmp_path / "start", tmp_path / "db")
        system, expected = FaultySystem(), before
        with open_on(system, path) as db:
            system.arm(number)
            with suppress(ps.StorageError):
                OPERATIONS[operation](db)
                expected = after
            settle(db)
            failed = system.failed
            system.arm(None)
            assert everything(db) == expected, number
        with ps.open(path) as db:
            assert everything(db) == expected, number
            assert db.verify() == []
        shutil.rmtree(path)
        if not failed:
            break
    assert number > 10


def test_creation_that_fails_at_any_call_is_done_again(tmp_path):
    for number in itertools.count():
        system = FaultySystem()
        system.arm(number)
        with suppress(ps.StorageError):
            open_on(system, tmp_path / str(number)).close()
        with ps.open(tmp_path / str(number)) as db:
            assert unique_table(db).write(rows([1])) > 0
        if not system.failed:
            break
    assert number > 10


def test_a_file_and_its_name_are_synced_before_the_commit(tmp_path):
    system = FaultySystem()
    with open_on(system, tmp_path) as db:
        table = unique_table(db)
        system.arm(None)
        table.write(noisy_rows(range(FILE_ROWS)))
        [file] = segment_files(db)
        steps = [
            system.calls.index(("sync", str(file))),
            system.calls.index(("sync_directory", str(file.parent))),
            system.calls.index(("execute", "BEGIN IMMEDIATE")),
        ]
    assert steps == sorted(steps)


@pytest.mark.parametrize("reached_disk", [False, True])
def test_a_commit_of_unknown_outcome_keeps_its_files_and_can_be_retried(tmp_path, reached_disk):
    class Connection(sqlite3.Connection):
        doomed = False

        def __exit__(self, *exception):
            if Connection.doomed and self.total_changes:
                Connection.doomed = False
                self.commit() if reached_disk else self.rollback()
                raise sqlite_error(sqlite3.SQLITE_IOERR_FSYNC)
            return super().__exit__(*exception)

    class FailingSync(System):
        def connect(self, uri, timeout):
            options = {"isolation_level": None, "check_same_thread": False, "uri": True}
            return sqlite3.connect(uri, factory=Connection, **options)

    data = noisy_rows(range(FILE_ROWS))
    with open_on(FailingSync(), tmp_path) as db:
        table = db.create_table("t", data.schema)
        Connection.doomed = True
        with pytest.raises(ps.StorageError, match="outcome of the commit is unknown"):
            table.write(data, label="load")
        assert table.scan().count() == FILE_ROWS * reached_disk
        table.write(data, label="load")
    with ps.open(tmp_path) as db:
        db.table("t").vacuum()
        assert len(contents(db.table("t"))) == FILE_ROWS
        assert len(segment_files(db)) == 1


def test_reading_needs_no_free_space(tmp_path):
    class Full(System):
        def write(self, file, pieces, offset):
            raise OSError(28, "No space left on device")

    with ps.open(tmp_path) as db:
        unique_table(db).write(rows([1], 5))
    with open_on(Full(), tmp_path) as db:
        assert contents(db.table("t")) == {1: 5}
        with pytest.raises(ps.StorageError, match="No space left"):
            db.table("t").write(rows([2]))
