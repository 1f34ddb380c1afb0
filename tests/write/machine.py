"""A Hypothesis state machine that runs every operation on a database and on `ModelTable`s.

It uses public calls only. To run it on another kind of database, or with more going on, subclass
`TableMachine`: override `open_database` or `create_table`, or add rules.
"""

import shutil
import tempfile
from decimal import Decimal
from itertools import count

import pyarrow as pa
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import pystore as ps
from tests.write.model import ModelTable

KEY = ["region", "id"]
TYPES = {
    "region": pa.string(),
    "id": pa.int16(),
    "n": pa.int32(),
    "seq": pa.int64(),
    "text": pa.string(),
    "price": pa.decimal128(12, 2),
    "tags": pa.list_(pa.int8()),
}
FUNCTIONS = {
    "n": "sum",
    "seq": "max",
    "text": "min",
    "price": "sum",
    "tags": "replace_if_not_null",
}
TABLES = {
    "log": {"model": "duplicate"},
    "latest": {"model": "unique"},
    "feed": {"model": "unique", "sequence": "seq"},
    "totals": {"model": "aggregate", "aggregates": FUNCTIONS},
}
PARTITIONINGS = [
    [],
    [ps.Hash("id", 3)],
    [ps.Range("id", bounds=[2]), ps.List("region")],
]
REGIONS = ["", "a/b", "a much longer region name"]
IDS = range(5)
PLAIN_VALUES = {
    "region": st.sampled_from(REGIONS),
    "id": st.sampled_from(IDS),
    "seq": st.integers(0, 4),
}
NULLABLE_VALUES = {
    "text": st.sampled_from(["", "x", "y", "é"]),
    "price": st.integers(-500, 500).map(lambda cents: Decimal(cents) / 100),
    "tags": st.lists(st.integers(0, 3), max_size=2),
}
FILTERS = [
    ("id = ?", [1], lambda row: row["id"] == 1),
    ("n > 0", None, lambda row: row["n"] is not None and row["n"] > 0),
    ("region = ? OR id >= 3", ["a/b"], lambda row: row["region"] == "a/b" or row["id"] >= 3),
    ("n IS NULL", None, lambda row: row["n"] is None),
    ("reverse(region) = 'b/a'", None, lambda row: row["region"] == "a/b"),
]


def _values(name):
    if name in PLAIN_VALUES:
        return PLAIN_VALUES[name]
    return st.none() | NULLABLE_VALUES.get(name, st.integers(-9, 9))


def _canonical(rows):
    return sorted(rows, key=lambda row: repr({**row, "price": float(row.get("price") or 0)}))


class AbandonedError(Exception):
    pass


class TableMachine(RuleBasedStateMachine):
    def open_database(self, folder):
        return ps.open(folder)

    def create_table(self, name, **options):
        return self.db.create_table(name, pa.schema(TYPES), key=KEY, **options)

    def __init__(self):
        super().__init__()
        self.folder = tempfile.mkdtemp()
        self.db = self.open_database(self.folder)
        self.models = {}
        self.names = (f"extra{number}" for number in count())
        self.labels = (f"label {number}" for number in count())
        self.kept = None

    def teardown(self):
        self.db.close()
        shutil.rmtree(self.folder)

    @initialize(
        names=st.lists(st.sampled_from(list(TABLES)), min_size=1, max_size=2, unique=True),
        rules=st.sampled_from(PARTITIONINGS),
    )
    def create(self, names, rules):
        for name in names:
            self.create_table(name, partition_by=rules, indexes={"n": "bitmap"}, **TABLES[name])
            self.models[name] = ModelTable(TYPES, KEY, **TABLES[name])

    def pick(self, data):
        name = data.draw(st.sampled_from(sorted(self.models)))
        return self.db.table(name), self.models[name]

    def draw_write(self, data, model):
        """The arguments of a write, which the model has then already taken."""
        options = {"partial": model.model == "unique" and data.draw(st.booleans())}
        may_lack = options["partial"] or model.model != "unique"
        needed = [*KEY, "seq"] if may_lack else [name for name in model.defaults if name in TYPES]
        required = {name: _values(name) for name in needed}
        optional = {name: _values(name) for name in model.defaults if name not in needed}
        if model.model == "unique" and data.draw(st.booleans()):
            options["delete_when"], required["gone"] = "gone", st.sampled_from([False, True, None])
        if as_columns := data.draw(st.booleans()):
            required |= {name: optional[name] for name in optional if data.draw(st.booleans())}
            optional = {}
        rows = data.draw(st.lists(st.fixed_dictionaries(required, optional=optional), max_size=8))
        if data.draw(st.integers(0, 5)) == 5:
            options |= {"replace_where": "id < ?", "params": [3]}
            rows = [row for row in rows if row["id"] < 3]
            model.delete(lambda row: row["id"] < 3)
        model.write(rows, options.get("delete_when"))
        columns = {name: [row[name] for row in rows] for name in required}
        return (columns if as_columns else rows), options

    @rule(data=st.data(), times=st.integers(1, 3))
    def write(self, data, times):
        table, model = self.pick(data)
        for _ in range(times):
            rows, options = self.draw_write(data, model)
            before = table.version
            assert table.write(rows, **options) > before

    @rule(data=st.data())
    def write_twice_under_a_label(self, data):
        table, model = self.pick(data)
        rows, options = self.draw_write(data, model)
        label = next(self.labels)
        assert table.write(rows, label=label, **options) == table.write(
            rows, label=label, **options
        )

    @rule(data=st.data(), filter=st.sampled_from(FILTERS))
    def delete(self, data, filter):
        table, model = self.pick(data)
        table.delete(*filter[:2])
        model.delete(filter[2])

    @rule(data=st.data(), steps=st.integers(1, 4), abandon=st.booleans())
    def transaction(self, data, steps, abandon):
        models = {name: model.copy() for name, model in self.models.items()}
        try:
            with self.db.transaction() as tx:
                for _ in range(steps):
                    name = data.draw(st.sampled_from(sorted(models)))
                    if filter := data.draw(st.none() | st.sampled_from(FILTERS)):
                        tx.table(name).delete(*filter[:2])
                        models[name].delete(filter[2])
                    rows, options = self.draw_write(data, models[name])
                    tx.table(name).write(rows, **options)
                if abandon:
                    raise AbandonedError
        except AbandonedError:
            return
        self.models = models

    @rule(data=st.data())
    def bad_write(self, data):
        table, model = self.pick(data)
        good = {**model.defaults, "region": "", "id": 0, "seq": 9}
        with pytest.raises(ps.SchemaError, match="column 'id', row 1"):
            table.write([good, {**good, "id": 0.5}])

    @rule(data=st.data(), default=st.none() | st.integers(-9, 9))
    def change_columns(self, data, default):
        table, model = self.pick(data)
        added = [name for name in model.defaults if name not in TYPES]
        change = data.draw(st.sampled_from(["add", "widen", *(["drop", "rename"] * bool(added))]))
        if change == "add":
            name, function = next(self.names), None
            if model.model == "aggregate":
                function = data.draw(st.sampled_from(["sum", "min", "max", "replace"]))
            table.add_column(name, pa.int16(), default=default, aggregate=function)
            model.add_column(name, default, function)
        elif change == "widen":
            table.widen_column(data.draw(st.sampled_from(["id", "n", *added])), pa.int64())
        elif change == "drop":
            table.drop_column(added[0])
            model.drop_column(added[0])
        else:
            name = next(self.names)
            table.rename_column(added[0], name)
            model.rename_column(added[0], name)

    @rule(data=st.data(), action=st.sampled_from(["compact", "vacuum", "purge", "reopen"]))
    def maintain(self, data, action):
        table, model = self.pick(data)
        if action == "reopen":
            self.db.close()
            self.db = self.open_database(self.folder)
            return
        getattr(table, action)()
        if action == "purge":
            model.tombstones.clear()
            self.kept = None

    @rule(data=st.data())
    def read_an_old_version_and_keep_this_one(self, data):
        if self.kept is not None:
            name, version, rows = self.kept
            assert _canonical(self.db.table(name).scan(version=version).to_pylist()) == rows
        name = data.draw(st.sampled_from(sorted(self.models)))
        rows = _canonical(self.models[name].copy().rows.values())
        self.kept = name, self.db.table(name).version, rows

    @invariant()
    def reads_agree(self):
        for name, model in self.models.items():
            table, rows = self.db.table(name), list(model.rows.values())
            assert _canonical(table.scan().to_pylist()) == _canonical(rows)
            for where, params, matches in FILTERS[:3]:
                assert table.scan(where=where, params=params).count() == sum(map(matches, rows))
            if model.model != "duplicate":
                keys = [(region, id) for id in IDS for region in REGIONS]
                expected = [model.rows.get(key) for key in keys]
                assert [table.get(key) for key in keys] == expected
                assert table.get_many(keys).to_pylist() == [row for row in expected if row]
