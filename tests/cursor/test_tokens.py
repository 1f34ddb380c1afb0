"""What a token survives, and which tokens are refused."""

import base64
import datetime as dt
import os
import re
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pystore as ps
from pystore import native
from tests.cursor.paging import numbers, paged

SCHEMA = {"k": "int32", "tag": "string", "n": "int64"}


def filled(db, name="t"):
    table = db.create_table(name, SCHEMA, key=["k", "tag"], model="duplicate")
    table.write({"k": [n // 4 for n in range(12)], "tag": ["a/b?"] * 12, "n": range(12)})
    return table


@pytest.fixture
def table(db):
    return filled(db)


def token_after(table, count, columns=None, **options):
    cursor = table.cursor(columns, batch_size=count, **options)
    next(cursor)
    return cursor.token


def rest(table, token, columns=None, name="n", **options):
    return numbers(pa.table(table.cursor(columns, after=token, **options)), name)


def test_a_token_is_url_safe_and_can_be_used_again(table):
    token = token_after(table, 5)
    assert re.fullmatch(r"[A-Za-z0-9_-]{20,80}", token)
    assert rest(table, token) == rest(table, token, batch_size=2) == list(range(5, 12))


def test_the_token_is_none_exactly_when_no_rows_are_left(table):
    cursor = table.cursor(batch_size=6)
    assert rest(table, cursor.token) == list(range(12))
    next(cursor)
    assert table.cursor(after=cursor.token).token == cursor.token
    next(cursor)
    assert cursor.token is None
    assert list(cursor) == []
    assert table.cursor(where="n < 0").token is None


def test_another_process_resumes(db, table):
    query = {"where": "tag IN ? AND n <> ?", "params": [{"a/b?", "x", "y", "z"}, np.int64(7)]}
    script = """
import sys, pyarrow as pa, pystore as ps
table = ps.open(sys.argv[1], read_only=True).table("T")
params = ({"z", "y", "x", "a/b?"}, 7)
cursor = table.cursor(where="tag IN ? AND n <> ?", params=params, after=sys.argv[2])
print(pa.table(cursor)["n"].to_pylist())
"""
    command = [sys.executable, "-c", script, db.path, token_after(table, 5, **query)]
    environment = {**os.environ, "PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo"}
    output = subprocess.check_output(command, env=environment, text=True, timeout=50)
    assert output == "[5, 6, 8, 9, 10, 11]\n"


@pytest.mark.parametrize("key", [[], ["k"]])
def test_rows_that_exist_throughout_come_exactly_once(db, key):
    chance = np.random.default_rng(3)
    table = db.create_table(
        "t",
        {"k": "int64", "n": "int64"},
        key=key,
        model="duplicate",
        partition_by=[ps.Hash("n", 3)],
    )
    keys = chance.integers(0, 3, 30_000)
    for start in range(0, 30_000, 10_000):
        table.write({"k": keys[start : start + 10_000], "n": np.arange(start, start + 10_000)})
    deleted, steps = set(), iter(range(1, 100))

    def disturb():
        step = next(steps)
        table.write({"k": chance.integers(0, 3, 50), "n": np.arange(50) + 100_000 * step})
        doomed = chance.integers(0, 30_000, 40).tolist()
        table.delete("n IN ?", [doomed])
        deleted.update(doomed)
        if step % 4 == 0:
            table.compact()
            table.vacuum(dt.timedelta(0))

    found = numbers(paged(table, batch_size=1700, between=disturb))
    assert len(found) == len(set(found))
    in_order = np.argsort(keys, kind="stable").tolist() if key else range(30_000)
    lasting = [n for n in in_order if n not in deleted]
    assert [n for n in found if n < 30_000 and n not in deleted] == lasting


def test_the_last_row_yielded_may_be_gone(table):
    token = token_after(table, 5)
    table.delete("n <= 5")
    table.purge()
    assert rest(table, token) == list(range(6, 12))


def test_upserts_ahead_are_seen_and_those_behind_are_not(db):
    table = db.create_table("u", {"k": "int64", "n": "int64"}, key=["k"], model="unique")
    table.write({"k": [1, 2, 3, 4], "n": [1, 2, 3, 4]})
    token = token_after(table, 2)
    table.write({"k": [0, 2, 3, 5], "n": [0, 20, 30, 50]})
    assert rest(table, token) == [30, 4, 50]


def test_a_version_keeps_pages_in_one_snapshot_until_it_expires(table):
    version = table.cursor().version
    token = token_after(table, 5)
    table.delete("n % 2 = 0")
    assert rest(table, token, version=version) == list(range(5, 12))
    table.vacuum(dt.timedelta(0))
    with pytest.raises(ps.VersionExpiredError):
        table.cursor(after=token, version=version)
    assert rest(table, token) == [5, 7, 9, 11]


def test_changes_of_schema_do_not_end_paging(table):
    everything = token_after(table, 5)
    chosen = token_after(table, 5, ["n"], where="k < 2 or n = 11")
    table.add_column("or", pa.int8(), default=3)
    table.widen_column("k", pa.int64())
    assert rest(table, everything, name="or") == [3] * 7
    assert rest(table, chosen, ["n"], where="k < 2 or n = 11") == [5, 6, 7, 11]
    table.drop_column("or")
    table.rename_column("k", "the key")
    table.rename_column("n", "m")
    assert rest(table, chosen, ["m"], "m", where='"the key" < 2 OR m = 11') == [5, 6, 7, 11]
    table.drop_column("m")
    assert rest(table, everything, name="the key") == [1, 1, 1, 2, 2, 2, 2]


def test_a_filter_on_the_clock_is_the_same_query_later(db):
    table = db.create_table("c", {"time": pa.timestamp("us", "UTC"), "n": "int64"})
    table.write({"time": [dt.datetime(2020, 1, 1, tzinfo=dt.UTC)] * 3, "n": [0, 1, 2]})
    assert numbers(paged(table, where="time < now()", batch_size=1)) == [0, 1, 2]


def test_a_backup_takes_the_originals_tokens(db, table, tmp_path):
    token = token_after(table, 10)
    db.backup(tmp_path / "copy")
    with ps.open(tmp_path / "copy") as copy:
        assert rest(copy.table("t"), token) == [10, 11]


@pytest.mark.parametrize(
    "change",
    [
        {"columns": None},
        {"columns": ["k", "n"]},
        {"where": "k > ? AND tag <> 'x'"},
        {"where": "n >= ? AND tag <> 'x'"},
        {"where": "k >= ? AND tag <> 'X'"},
        {"where": None, "params": None},
        {"params": [1]},
        {"tier": "local"},
    ],
    ids=str,
)
def test_a_token_of_another_query_is_refused(table, change):
    query = {"columns": ["n"], "where": "k >= ? AND tag <> 'x'", "params": [0]}
    token = token_after(table, 5, **query)
    with pytest.raises(ps.QueryError, match="from another query"):
        table.cursor(after=token, **query | change)


def test_a_token_of_another_table_is_refused(db, table, tmp_path):
    token = token_after(table, 5)
    db.drop_table("t")
    with ps.open(tmp_path / "other") as elsewhere:
        for other in (filled(db, "sibling"), filled(db), filled(elsewhere)):
            with pytest.raises(ps.QueryError, match="is not from table"):
                other.cursor(after=token)


def test_every_mangled_token_is_refused(table):
    token = token_after(table, 5)
    mangled = [token[:at] for at in range(len(token))]
    mangled += [token[:at] + c + token[at + 1 :] for at in range(len(token)) for c in "ABb-+é "]
    mangled += [token + tail for tail in ("A", "=", "\n", token)]
    for text in set(mangled) - {token}:
        with pytest.raises(ps.QueryError, match="damaged"):
            table.cursor(after=text)
    with pytest.raises(ps.QueryError, match="not bytes"):
        table.cursor(after=token.encode())


PIECES = [b"\xff", b"\x01\x01", b"\x11" + b"\x7f" * 17, b"\x09" + b"\x80" * 9, b"\xfe\x01\0\0\0a"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), min_size=3, max_size=5))
def test_a_forged_token_is_refused_or_stays_within_its_query(table, pieces):
    start = table.cursor(where="n % 2 = 0").token
    body = base64.urlsafe_b64decode(start + "==")[:-4] + b"".join(pieces)
    forged = base64.urlsafe_b64encode(body + native.checksum(body).to_bytes(4, "little"))
    found = []
    with suppress(ps.QueryError):
        found = rest(table, forged.decode().rstrip("="), where="n % 2 = 0")
    assert found == list(range(0, 12, 2))[6 - len(found) :]
