"""Rules, and which rows move."""

import os
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import pystore as ps
from tests.archive.readings import (
    CUTOFF,
    NOW,
    START,
    YEAR,
    archived,
    assert_holds,
    create,
    due,
    readings,
)
from tests.schema.samples import EVERY

ROWS = readings(60_000)


@pytest.mark.parametrize(
    "rules", [[], [ps.Hash("dataId", 3)], [ps.Range("time", every="year")]], ids=str
)
def test_exactly_the_due_rows_move_in_key_order(db, tmp_path, rules):
    table = create(db, ROWS, tmp_path / "cold", partition_by=rules)
    version, before, steps = table.version, table.info(), []
    assert table.archive(NOW, dry_run=True) == len(due(ROWS))
    assert not (tmp_path / "cold").exists()

    assert table.archive(NOW, progress=lambda *step: steps.append(step)) == len(due(ROWS))
    assert_holds(table, due(ROWS), tier="archive")
    assert_holds(table, ROWS.filter(pc.field("time") >= CUTOFF), tier="local")
    assert_holds(table, ROWS)
    assert steps[0] == (0, len(due(ROWS)))
    assert steps[-1] == (len(due(ROWS)),) * 2
    assert table.version == version
    info = table.info()
    assert info.local_bytes < before.local_bytes / 2
    assert info.archive_bytes == sum(each.stat().st_size for each in (tmp_path / "cold").iterdir())
    assert table.archive(NOW) == 0
    assert db.verify() == []
    if not rules:
        stored = table.scan(["dataId", "time"], tier="archive").to_arrow()
        assert stored.equals(stored.sort_by([("dataId", "ascending"), ("time", "ascending")]))


@pytest.mark.parametrize(
    "type", [pa.timestamp("s"), pa.timestamp("ns", "Asia/Tokyo"), pa.date32(), pa.date64()], ids=str
)
def test_a_row_of_exactly_the_age_stays_and_so_does_a_null(db, tmp_path, type):
    days = pa.array([date(2020, 1, 1), date(2020, 1, 2), None]).cast(pa.timestamp("s")).cast(type)
    table = db.create_table("t", pa.schema([("at", type)]))
    table.write({"at": days})
    table.set_archive(tmp_path / "cold", column="AT", older_than=timedelta(days=1))
    assert table.archive(datetime(2020, 1, 2)) == 0
    assert table.archive(datetime(2020, 1, 3, tzinfo=UTC)) == 1
    assert table.archive(datetime(2020, 1, 3, 0, 0, 0, 1)) == 1
    assert table.archive() == 0
    assert table.scan(tier="local").to_pylist() == [{"at": None}]


def test_every_type_comes_back_from_the_archive_and_from_its_backup(db, tmp_path):
    tables = []
    for number, values in enumerate(EVERY):
        rows = pa.table({"day": [date(2020, 1, 1)] * len(values), "value": values})
        table = db.create_table(f"t{number}", rows.schema)
        table.write(rows)
        expected = table.scan().to_arrow()
        table.set_archive(tmp_path / "cold", column="day", older_than=YEAR)
        assert table.archive() == len(values)
        tables.append((table, expected))
    db.backup(tmp_path / "copy")
    with ps.open(tmp_path / "copy") as copy:
        for table, expected in tables:
            assert table.scan(tier="archive").to_arrow().equals(expected)
            assert copy.table(table.name).scan().to_arrow().equals(expected)


def test_daily_runs_leave_few_objects(db, tmp_path):
    rows = readings(500_000)
    table = create(db, rows, tmp_path / "cold", history=timedelta(0))
    counts = []
    for day in range(10, 731, 30):
        table.archive(START + YEAR + timedelta(days=day))
        counts.append(len(os.listdir(tmp_path / "cold")))
    assert max(counts) <= 3
    assert_holds(table, rows)


@pytest.mark.parametrize("unit", ["hour", "day", "month"])
def test_short_partitions_are_joined_into_years_that_prune_and_take_upserts(db, tmp_path, unit):
    rows = readings(200, ids=3)
    rules = [ps.Range("time", every=unit)]
    table = create(db, rows, tmp_path / "cold", partition_by=rules, history=timedelta(0))
    for days in (400, 200, 0):
        table.archive(NOW - timedelta(days=days))
    assert len(os.listdir(tmp_path / "cold")) == 2
    new_year = datetime(2022, 1, 1, tzinfo=UTC)
    first = len(due(rows, new_year))
    for where, count in (("time < ?", first), ("time >= ?", len(due(rows)) - first)):
        result = table.scan(where=where, params=[new_year], tier="archive")
        assert "leave 1 page of rows" in result.explain()
        assert result.to_arrow().num_rows == count
        assert result.stats.partitions_read == 1
    changed = rows.set_column(2, "value", pa.array([0.0] * len(rows)))
    db.backup(tmp_path / "copy")
    with ps.open(tmp_path / "copy") as copy:
        copy.table("readings").write(changed)
        assert_holds(copy.table("readings"), changed)
    table.write(changed[::2])
    table.write(changed[1::2].select(["dataId", "time", "value"]), partial=True)
    assert_holds(table, changed)


def test_full_objects_that_new_keys_stay_clear_of_are_not_rewritten(tmp_path):
    with ps.open(tmp_path / "db", memory_limit="4MB") as db:
        table = db.create_table(
            "t", ROWS.schema, key="time", model="duplicate", history=timedelta(0)
        )
        table.write(ROWS)
        table.set_archive(tmp_path / "cold", column="time", older_than=YEAR)
        table.archive(NOW - YEAR)
        first = set(os.listdir(tmp_path / "cold"))
        table.archive(NOW)
        assert len(first) > 2
        assert len(first - set(os.listdir(tmp_path / "cold"))) <= 1
        assert_holds(table, ROWS)


def test_a_mostly_deleted_object_is_rewritten(db, tmp_path):
    table = archived(db, ROWS, tmp_path / "cold")
    before = table.info().archive_bytes
    table.delete("dataId < 100")
    table.compact()
    assert table.info().archive_bytes == before
    assert table.archive(NOW) == 0
    assert table.info().archive_bytes < before / 2
    assert_holds(table, ROWS.filter(pc.field("dataId") >= 100))


def test_equal_keys_keep_their_order(db, tmp_path):
    table = db.create_table(
        "t", {"k": "int64", "day": "date32", "n": "int64"}, key="k", model="duplicate"
    )
    table.set_archive(tmp_path / "cold", column="day", older_than=timedelta(0))
    for n in range(0, 12, 3):
        table.write({"k": [1] * 3, "day": [date(2020, 1, 20 - n)] * 3, "n": [n, n + 1, n + 2]})
    for day in (12, 15, 18, 21):
        assert table.archive(datetime(2020, 1, day)) == 3
    assert table.scan(["n"], tier="archive").to_arrow()["n"].to_pylist() == list(range(12))


@pytest.mark.parametrize("meanwhile", ["write", "merge"])
def test_rows_that_change_during_a_run_are_neither_lost_nor_doubled(db, tmp_path, meanwhile):
    rows = readings(1500)
    table = create(db, rows.slice(0, 100), tmp_path / "cold")
    table.write(rows.slice(100))
    changed = rows.slice(0, 50).set_column(2, "value", pa.array([-1.0] * 50))
    pending = [True]

    def interfere(done, total):
        if done and pending and pending.pop():
            table.delete("dataId = 1")
            for _ in range(40 if meanwhile == "merge" else 1):
                table.write(changed.filter(pc.field("dataId") != 1))
                table.write(rows.slice(1400).filter(pc.field("dataId") != 1).slice(_, 1))

    table.archive(NOW, progress=interfere)
    expected = pa.concat_tables([changed, rows.slice(50)]).filter(pc.field("dataId") != 1)
    assert_holds(table, expected)
    table.archive(NOW)
    assert_holds(table, due(expected), tier="archive")
    assert db.verify() == []


def test_an_old_version_and_a_held_result_outlive_a_merge_of_their_objects(db, tmp_path):
    table = archived(db, ROWS, tmp_path / "cold")
    version, held = table.version, table.scan()
    table.delete("dataId = 0")
    table.archive(NOW + timedelta(days=30))
    assert_holds(table, ROWS, version=version)
    table.vacuum(timedelta(0))
    assert held.count() == held.to_arrow().num_rows == len(ROWS)
    del held
    table.vacuum(timedelta(0))
    assert len(os.listdir(tmp_path / "cold")) == 1


def test_the_rule_follows_its_column_and_can_be_switched_off(db, tmp_path):
    table = db.create_table("t", {"day": "date32", "n": "int64"})
    table.write({"day": [date(2020, 1, 1)], "n": [1]})
    assert table.archive_rule is None
    table.set_archive(tmp_path / "cold", column="day", older_than=YEAR)
    table.rename_column("day", "seen")
    assert table.archive_rule == ps.ArchiveRule(str(tmp_path / "cold"), "seen", YEAR)
    with pytest.raises(ps.SchemaError, match="the archive's column"):
        table.drop_column("seen")
    assert table.archive() == 1
    table.set_archive(None)
    assert table.archive_rule is None
    with pytest.raises(ps.SchemaError, match="no archive rule"):
        table.archive()
    table.drop_column("seen")
    table.add_column("note", pa.string(), default="none")
    table.purge()
    assert table.scan(tier="archive").to_pylist() == [{"n": 1, "note": "none"}]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"column": "value"}, "timestamp or a date"),
        ({"column": "absent"}, "no column"),
        ({"column": None}, "needs column="),
        ({"older_than": 365}, "timedelta"),
        ({"older_than": -YEAR}, "not negative"),
        ({"location": ""}, "a directory or"),
        ({"location": 7}, "a directory or"),
        ({"location": "ftp://bucket/x"}, "a directory or"),
        ({"location": "s3://"}, "a directory or"),
        ({"location": "s3://bucket/../x"}, "a directory or"),
        ({"location": "s3://key:hunter2@bucket/x"}, "storage_options"),
        ({"location": "s3://key:hunter2/a@bucket/x"}, "storage_options"),
        ({"location": "s3://bucket/x?secret_key=hunter2"}, "storage_options"),
        ({"location": "db/inside"}, "inside its database"),
    ],
)
def test_a_bad_rule_is_refused(db, tmp_path, monkeypatch, change, message):
    monkeypatch.chdir(tmp_path)
    table = db.create_table("t", ROWS.schema)
    with pytest.raises(ps.Error, match=message) as caught:
        table.set_archive(**{"location": "cold", "column": "time", "older_than": YEAR, **change})
    assert "hunter2" not in str(caught.value)
    assert table.archive_rule is None


def test_a_bad_time_is_refused(db, tmp_path):
    with pytest.raises(ps.QueryError, match="now must be a datetime"):
        create(db, ROWS.slice(0, 1), tmp_path / "cold").archive("today")
