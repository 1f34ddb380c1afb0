"""Several steps as one commit, and what may happen between staging and committing."""

import numpy as np
import pyarrow as pa
import pytest

import pystore as ps

SCHEMA = {"id": pa.int64(), "n": pa.int32()}
MODELS = {
    "log": {"model": "duplicate"},
    "latest": {"model": "unique"},
    "totals": {"model": "aggregate", "aggregates": {"n": "sum"}},
}


@pytest.fixture(autouse=True)
def tables(db):
    for name, options in MODELS.items():
        db.create_table(name, SCHEMA, key=["id"], **options)


def rows(db, name):
    return sorted(tuple(row.values()) for row in db.table(name).scan().to_pylist())


def test_steps_apply_in_order_as_one_commit(db):
    with db.transaction() as tx:
        for name in MODELS:
            tx.table(name).write({"id": [1, 2], "n": [1, 5]})
            tx.table(name).write({"id": [1], "n": [4]})
            tx.table(name).delete("n = 5")
            tx.table(name).write({"id": [2], "n": [5]})
            assert rows(db, name) == []
    assert rows(db, "log") == [(1, 1), (1, 4), (2, 5)]
    assert rows(db, "latest") == [(1, 4), (2, 5)]
    assert rows(db, "totals") == [(2, 5)]
    assert {db.table(name).version for name in MODELS} == {tx.version}


def test_a_step_that_fails_at_commit_undoes_all(db):
    def overflow():
        with db.transaction() as tx:
            tx.table("log").write({"id": [1], "n": [1]})
            tx.table("totals").write({"id": [1], "n": [2**31 - 1]})
            tx.table("totals").write({"id": [7, 1], "n": [1, 1]})

    with pytest.raises(ps.SchemaError, match="'totals', column 'n', row 1"):
        overflow()
    assert rows(db, "log") == []


@pytest.mark.parametrize("name", MODELS)
def test_a_caught_error_stages_nothing_and_keeps_the_rest(db, name):
    with db.transaction() as tx:
        tx.table(name).write({"id": [1], "n": [1]})
        with pytest.raises(ps.SchemaError):
            tx.table(name).write({"id": [2, 9], "n": [2, 2]}, replace_where="id < 5")
        tx.table(name).write({"id": [3], "n": [3]})
    assert rows(db, name) == [(1, 1), (3, 3)]


@pytest.mark.parametrize("name", MODELS)
def test_arrays_and_params_may_be_reused_inside_the_block(db, name):
    ids, params = np.zeros(1, np.int64), [0]
    with db.transaction() as tx:
        for ids[0] in range(3):
            tx.table(name).write({"id": ids, "n": [1]})
        tx.table(name).delete("id = ?", params)
        ids[0] = params[0] = 2
        db.table("log").delete("false")
    assert rows(db, name) == [(1, 1), (2, 1)]


@pytest.mark.parametrize("name", ["latest", "totals"])
def test_columns_may_change_before_the_commit(db, name):
    table = db.table(name)
    with db.transaction() as tx:
        tx.table(name).write({"id": [1, 2], "n": [1, 1]})
        tx.table(name).delete("id = 3")
        table.widen_column("id", pa.int64())
        table.widen_column("n", pa.int64())
        table.add_column("note", pa.string(), aggregate="max" if name == "totals" else None)
        table.write({"id": [1, 3], "n": [0, 2**40], "note": ["kept", "gone"]})
        tx.table(name).write({"id": [4], "n": [4], "note": ["new"]})
        table.rename_column("n", "m")
    assert rows(db, name) == [(1, 1, "kept"), (2, 1, None), (4, 4, "new")]


def test_a_table_made_anew_before_the_commit_gets_nothing(db):
    def write():
        with db.transaction() as tx:
            tx.table("log").write({"id": [1], "n": [1]})
            db.drop_table("log")
            db.create_table("log", SCHEMA)

    with pytest.raises(ps.NotFoundError, match="dropped"):
        write()
    assert rows(db, "log") == []


def add_one(db, n=1, **options):
    with db.transaction(**options) as tx:
        tx.table("totals").write({"id": [1], "n": [n]})
        tx.table("log").delete("id = ?", [1])
    return tx.version


def test_a_labelled_transaction_applies_once(db):
    options = {"label": "batch 7", "unchanged": {"totals": db.table("totals").version}}
    assert add_one(db, **options) == add_one(db, **options)
    with pytest.raises(ps.ConflictError, match="batch 7"):
        add_one(db, 2, label="batch 7")
    assert rows(db, "totals") == [(1, 1)]


def test_unchanged(db):
    version = db.table("latest").write({"id": [1], "n": [1]})
    db.table("latest").compact()
    add_one(db, unchanged={"latest": version})
    db.table("latest").delete("id = 1")
    with pytest.raises(ps.ConflictError, match="latest"):
        add_one(db, unchanged={"latest": version})
    assert rows(db, "totals") == [(1, 1)]


@pytest.mark.parametrize(
    "options",
    [{"label": 7}, {"label": "x" * 2000}, {"unchanged": ["log"]}, {"unchanged": {"nope": 1}}],
)
def test_bad_options(db, options):
    with pytest.raises(ps.Error):
        add_one(db, **options)
