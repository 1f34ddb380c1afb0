import os
import shutil
import threading
from datetime import timedelta

import pytest

import pystore as ps
from tests.api.tables import (
    FILE_ROWS,
    contents,
    flip_byte,
    noisy_rows,
    rows,
    segment_files,
    unique_table,
)


def test_a_backup_is_a_database_of_its_own(tmp_path):
    with ps.open(tmp_path / "db") as db:
        table = unique_table(db, sequence="value")
        table.write(noisy_rows(range(FILE_ROWS)))
        table.write([{"id": 1, "value": 2**62, "gone": True}], delete_when="gone")
        labelled = table.write(rows([-1]), label="once")
        db.create_table("empty", rows([]).schema)
        table.delete("id = 2")
        expected = contents(table)
        assert db.backup(tmp_path / "new" / "copy") == table.version
    shutil.rmtree(tmp_path / "db")
    with ps.open(tmp_path / "new" / "copy") as copy:
        table = copy.table("t")
        assert (copy.tables(), copy.verify()) == (["empty", "t"], [])
        assert table.history() == [table.version]
        assert table.write(rows([-1]), label="once") == labelled
        assert table.write(rows([1])) > labelled  # the tombstone keeps this row out
        table.vacuum(timedelta(0))
        assert contents(table) == expected


def test_a_backup_taken_during_writes_is_consistent(db, tmp_path):
    tables = [unique_table(db, name, history=timedelta(0)) for name in "ab"]
    stop = threading.Event()

    def write():
        for number in range(10**6):
            with db.transaction() as tx:
                for name in "ab":
                    tx.table(name).write(noisy_rows(range(FILE_ROWS), number))
            tables[number % 2].vacuum()
            if stop.is_set():
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        versions = set()
        while len(versions) < 6 and writer.is_alive():
            versions.add(db.backup(tmp_path / "copy"))
            with ps.open(tmp_path / "copy") as copy:
                assert copy.table("a").scan().to_arrow() == copy.table("b").scan().to_arrow()
            shutil.rmtree(tmp_path / "copy")
    finally:
        stop.set()
        writer.join()
    assert len(versions) == 6


def test_a_backup_overwrites_nothing(db, tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "catalog.sqlite").write_text("mine")
    (tmp_path / "file").write_text("mine")
    for target in (tmp_path / "taken", tmp_path / "file", db.path, f"{db.path}/inside"):
        with pytest.raises(ps.StorageError):
            db.backup(target)
    assert (tmp_path / "taken" / "catalog.sqlite").read_text() == "mine"
    assert db.verify() == []


def test_damage_is_not_copied(db, tmp_path):
    unique_table(db, "a").write(noisy_rows(range(FILE_ROWS)))
    [sound] = segment_files(db)
    unique_table(db, "b").write(noisy_rows(range(FILE_ROWS)))
    [damaged] = set(segment_files(db)) - {sound}
    flip_byte(damaged, 100_000)
    with pytest.raises(ps.CorruptionError, match=damaged.name):
        db.backup(tmp_path / "copy")
    assert os.listdir(tmp_path) == ["db"]
