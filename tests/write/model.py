"""What a table should hold, worked out one row at a time with plain dicts."""

import copy


def _skipping_nulls(function):
    return lambda old, new: new if old is None else old if new is None else function(old, new)


FUNCTIONS = {
    "sum": _skipping_nulls(lambda old, new: old + new),
    "min": _skipping_nulls(min),
    "max": _skipping_nulls(max),
    "replace": lambda old, new: new,
    "replace_if_not_null": lambda old, new: old if new is None else new,
}


class ModelTable:
    def __init__(self, columns, key, model, sequence=None, aggregates=None):
        self.defaults = dict.fromkeys(columns)
        self.key = key
        self.model = model
        self.sequence = sequence
        self.functions = dict(aggregates or {})
        self.rows = {}  # by key; by a running number on a duplicate table
        self.tombstones = {}  # the sequence value, by key
        self._written = 0

    def copy(self):
        return copy.deepcopy(self)

    def key_of(self, row):
        return tuple(row[name] for name in self.key)

    def write(self, rows, delete_when=None):
        for given in rows:
            row = {name: value for name, value in given.items() if name != delete_when}
            if self.model == "duplicate":
                self._written += 1
                self.rows[self._written] = {**self.defaults, **row}
            elif not self._is_stale(row):
                self._apply(row, given.get(delete_when))

    def _is_stale(self, row):
        if self.sequence is None:
            return False
        key = self.key_of(row)
        newest = self.rows[key][self.sequence] if key in self.rows else self.tombstones.get(key)
        return newest is not None and row[self.sequence] < newest

    def _apply(self, row, deletes):
        key = self.key_of(row)
        self.tombstones.pop(key, None)
        if deletes:
            self.rows.pop(key, None)
            if self.sequence is not None:
                self.tombstones[key] = row[self.sequence]
        elif key in self.rows:
            stored = self.rows[key]
            for name, value in row.items():
                stored[name] = FUNCTIONS[self.functions.get(name, "replace")](stored[name], value)
        else:
            self.rows[key] = {**self.defaults, **row}

    def delete(self, matches):
        self.rows = {key: row for key, row in self.rows.items() if not matches(row)}

    def add_column(self, name, default, aggregate):
        self.defaults[name] = default
        if aggregate is not None:
            self.functions[name] = aggregate
        for row in self.rows.values():
            row[name] = default

    def drop_column(self, name):
        for holder in (self.defaults, self.functions, *self.rows.values()):
            holder.pop(name, None)

    def rename_column(self, old, new):
        def renamed(holder):
            return {new if name == old else name: value for name, value in holder.items()}

        self.defaults, self.functions = renamed(self.defaults), renamed(self.functions)
        self.rows = {key: renamed(row) for key, row in self.rows.items()}
