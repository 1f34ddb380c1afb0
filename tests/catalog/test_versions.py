import time
from datetime import timedelta

import pytest

import pystore as ps
from pystore.catalog import expiry
from tests.api.tables import FILE_ROWS, contents, noisy_rows, rows, settle, unique_table


def test_every_kept_version_reads_as_it_was(db):
    table, other = unique_table(db), unique_table(db, "other")
    expected, model = {table.version: {}}, {}
    for number in range(150):
        model = model | {number % 40: number, 100: number}
        expected[table.write(rows([number % 40, 100], number))] = model
        if number % 37 == 0:
            table.compact()
            table.vacuum()
    between = other.write(rows([1]))
    assert table.history() == list(expected)
    assert table.version == max(expected)
    with ps.open(db.path, read_only=True) as reader:
        for version in [*expected][::7]:
            assert contents(reader.table("t"), version=version) == expected[version]
    table.delete("true")
    assert contents(table, version=between) == model


def test_an_old_version_has_its_old_columns(db):
    table = unique_table(db)
    before = table.write(rows([1], 5))
    table.rename_column("value", "amount")
    table.add_column("note", "string", default="new")
    assert table.scan(version=before).to_pylist() == [{"id": 1, "value": 5}]
    assert table.scan().to_pylist() == [{"id": 1, "amount": 5, "note": "new"}]


def test_versions_that_do_not_exist(db):
    early = unique_table(db, "early").version
    table = unique_table(db)
    with pytest.raises(ps.NotFoundError, match="did not exist"):
        table.scan(version=early)
    for version in (0, table.version + 1):
        with pytest.raises(ps.NotFoundError, match="no version"):
            table.scan(version=version)
    for version in ("2", 2.0, True):
        with pytest.raises(ps.QueryError, match="version"):
            table.scan(version=version)


def test_a_version_is_kept_for_history_after_it_is_superseded(db, monkeypatch):
    def wait(minutes):
        settle(db)
        later = time.time_ns() + minutes * 60 * 10**9
        monkeypatch.setattr(time, "time_ns", lambda: later)

    table = unique_table(db)
    first = table.write(rows([1], 1))
    wait(600)
    second = table.write(rows([1], 2))
    wait(30)
    third = table.write(rows([1], 3))
    wait(29)
    table.vacuum()
    assert table.history() == [first, second, third]
    wait(2)
    table.vacuum()
    assert table.history() == [second, third]
    assert contents(table, version=second) == {1: 2}
    with pytest.raises(ps.VersionExpiredError, match=f"version {first} of table 't'"):
        table.scan(version=first)


def test_the_newest_version_outlives_its_compaction(db):
    table = unique_table(db)
    table.write(rows([1]))
    newest = table.write(rows([2]))
    table.compact()
    table.vacuum(timedelta(0))
    assert table.history() == [newest] == [table.version]
    table.write(rows([3]))
    assert contents(table, version=newest) == {1: 0, 2: 0}


def test_history_that_outweighs_the_table_expires_early(db, monkeypatch):
    monkeypatch.setattr(expiry, "HISTORY_ALLOWANCE", 800_000)
    table = unique_table(db)
    versions = [table.write(noisy_rows(range(FILE_ROWS), seed)) for seed in range(6)]
    table.vacuum()
    assert table.history() == versions[-3:]


def test_a_result_is_bound_to_its_version(db):
    table, other = unique_table(db, history=timedelta(0)), unique_table(db, "other")
    table.write(noisy_rows(range(FILE_ROWS)))
    expected = contents(table)
    with ps.open(db.path) as reader:
        # Nothing of the table is loaded yet, so this needs its records as well as its files.
        snapshot = reader._catalog.snapshot()
        result = reader.table("other").scan()
        other.write(rows([1]))
        for number in range(150):
            table.write(rows([number], -1))
        table.compact()
        table.vacuum()
        assert result.to_pylist() == []
        assert snapshot.table("t").source.get([7], [1]) == [expected[7]]
