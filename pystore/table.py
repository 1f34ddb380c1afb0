"""The calls that concern one table."""

import os
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pystore import lookup, maintain, query, schema
from pystore.catalog import Catalog, Change, Commit, TableState
from pystore.cursor import Cursor
from pystore.errors import Error, QueryError
from pystore.query.display import html_table, printable
from pystore.schema import TableDefinition
from pystore.schema.archive_rule import ArchiveRule
from pystore.write import Staging

if TYPE_CHECKING:
    import polars
    import pyarrow.dataset

_COLUMNS_SHOWN = 100


class Table:
    """A table, as `Database.create_table` and `Database.table` return it.

    Each call that writes is one commit: atomic, and on disk when it returns. It returns the new
    version, which rises across the whole database. A call that raises has changed nothing, unless
    its error says that the outcome is unknown.
    """

    def __init__(self, catalog: Catalog, upkeep: maintain.Upkeep, state: TableState) -> None:
        self._catalog = catalog
        self._upkeep = upkeep
        self._name = state.definition.name
        self._id = state.id

    @property
    def name(self) -> str:
        """As it was spelled when the table was created."""
        return self._name

    @property
    def schema(self) -> pa.Schema:
        """The columns and their types."""
        return self._state().definition.schema

    @property
    def version(self) -> int:
        """The version of the table's newest commit. Compaction makes none."""
        return self._state().stamp.changed

    def history(self) -> list[int]:
        """The versions of the table that can still be read, oldest first."""
        return self._catalog.kept_versions(self._state().id)

    def info(self) -> maintain.TableInfo:
        """The table's rows, segments and bytes, and each column's encodings and bytes."""
        return maintain.describe(self._catalog.opened(self._name, self._id))

    # Reading

    def scan(
        self,
        columns: Sequence[str] | None = None,
        *,
        where: str | None = None,
        params: query.Params | None = None,
        order_by: str | None = None,
        limit: int | None = None,
        **read_options: Any,
    ) -> query.Result:
        """The rows that match `where`. Without `order_by` their order is unspecified.

        `where` and `order_by` are SQL text, with `?` or `$name` for the values in `params`.

        Args:
            read_options: `version=n` reads a kept version. `materialize="early"` or `"late"`
                overrules the cost model, and never changes the answer. `tier="local"` or
                `"archive"` reads only those rows. `max_archive_bytes=n` raises `LimitError`
                instead of fetching more than that.
        """
        return query.scan(
            self._catalog,
            self._catalog.settings,
            self._name,
            columns,
            where=where,
            params=params,
            order_by=order_by,
            limit=limit,
            table_id=self._id,
            **read_options,
        )

    def cursor(
        self,
        columns: Sequence[str] | None = None,
        *,
        where: str | None = None,
        params: query.Params | None = None,
        batch_size: int = 3000,
        after: str | None = None,
        **read_options: Any,
    ) -> Cursor:
        """The rows that match `where`, in key order, as record batches of `batch_size` rows.

        Args:
            after: The `token` of an earlier cursor with the same query, from any process. This one
                goes on from there in the newest version, without reading what came before.
            read_options: As for `scan`.
        """
        return Cursor(
            self._catalog,
            self._name,
            self._id,
            columns,
            where,
            params,
            batch_size,
            after,
            read_options,
        )

    def get(self, key: object, columns: Sequence[str] | None = None) -> dict[str, Any] | None:
        """The row of a unique or aggregate table with this key, or None.

        A composite key is a tuple.
        """
        state = self._catalog.opened(self._name, self._id)
        if state.definition.archive is not None:  # its objects are kept only for a snapshot
            snapshot = self._catalog.snapshot()
            state = snapshot.table(self._name, self._id)
        return lookup.get(state, key, columns)

    def get_many(self, keys: object, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows found for these keys, in the order asked. Keys without a row are left out."""
        snapshot = self._catalog.snapshot()
        state = snapshot.table(self._name, self._id)
        return lookup.get_many(state, keys, columns, self._catalog.settings.threads)

    def to_dataset(self, **read_options: Any) -> "pyarrow.dataset.Dataset":
        """A source for DuckDB or Arrow, which reads only the columns and rows they ask for."""
        catalog = self._catalog
        return query.to_dataset(
            catalog, catalog.settings, self._name, table_id=self._id, **read_options
        )

    def to_lazy(self, **read_options: Any) -> "polars.LazyFrame":
        """A Polars `LazyFrame`, which reads only the columns and rows that its query needs."""
        catalog = self._catalog
        return query.to_lazy(
            catalog, catalog.settings, self._name, table_id=self._id, **read_options
        )

    # Writing

    def write(
        self,
        data: object,
        *,
        partial: bool = False,
        delete_when: str | None = None,
        replace_where: str | None = None,
        params: query.Params | None = None,
        label: str | None = None,
    ) -> int:
        """Appends, upserts or folds the rows, as the table's model says.

        Columns match by name, in any letter case. A value is cast only if nothing is lost.

        Args:
            data: Anything with `__arrow_c_stream__` (Arrow, Polars, DuckDB), a pandas frame, a dict
                of columns, a list of row dicts, or an iterable of record batches of any length.
            partial: On a unique table, let columns be missing, and keep their stored values.
            delete_when: On a unique table, an extra boolean column of `data`. Rows where it is true
                delete their key. With a `sequence`, older rows that arrive later stay out.
            replace_where: Also delete the rows that match this filter. All of `data` must match it.
            params: The values for `replace_where`.
            label: Makes the write safe to retry. Within seven days, the same label and data change
                nothing and return the first version; other data raises `ConflictError`.
        """
        staging = Staging(self._catalog, self._catalog.settings, label, single=True)
        try:
            staging.write(
                self._name,
                data,
                partial=partial,
                delete_when=delete_when,
                replace_where=replace_where,
                params=params,
                table_id=self._id,
            )
            return self._upkeep.commit(staging)
        finally:
            staging.abandon()

    def delete(self, where: str, params: query.Params | None = None) -> int:
        """Deletes the rows that match. `"true"` matches all of them."""
        staging = Staging(self._catalog, self._catalog.settings, single=True)
        try:
            staging.delete(self._name, where, params, table_id=self._id)
            return self._upkeep.commit(staging)
        finally:
            staging.abandon()

    # Changing columns, which rewrites no data

    def add_column(
        self, name: str, type: object, *, default: object = None, aggregate: str | None = None
    ) -> int:
        """Adds a column, which reads as `default` in existing rows. Any write may leave it out.

        On an aggregate table it needs an `aggregate` function.
        """
        return self._redefine(
            lambda table: schema.add_column(table, name, type, default=default, aggregate=aggregate)
        )

    def drop_column(self, name: str) -> int:
        """Removes a column. Its bytes go with the next `compact` or `purge`, if not before."""
        return self._redefine(lambda table: schema.drop_column(table, name))

    def rename_column(self, old: str, new: str) -> int:
        """Renames a column. Old versions keep the old name."""
        return self._redefine(lambda table: schema.rename_column(table, old, new))

    def widen_column(self, name: str, type: object) -> int:
        """Gives a column a larger integer type, or a decimal type of a higher precision."""
        return self._redefine(lambda table: schema.widen_column(table, name, type))

    # The archive

    @property
    def archive_rule(self) -> ArchiveRule | None:
        """What `set_archive` has set, if anything."""
        rule = self._state().definition.archive
        return None if rule is None or rule.older_than is None else rule

    def set_archive(
        self,
        location: str | os.PathLike[str] | None,
        *,
        column: str | None = None,
        older_than: timedelta | None = None,
    ) -> int:
        """Sets which rows `archive` moves, and where to. Rows that have moved stay where they are.

        Args:
            location: `"s3://bucket/prefix"` or a directory. None switches the rule off.
            column: A timestamp or a date. Rows in which it is null never move.
            older_than: The age past which a row is due.
        """
        root = self._catalog.directory.root
        return self._redefine(
            lambda table: maintain.with_rule(table, root, location, column, older_than)
        )

    def archive(
        self,
        now: datetime | None = None,
        *,
        dry_run: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> int:
        """Moves the rows that are due into the archive, and returns how many.

        They stay part of the table. A run that fails or is killed keeps the partitions that it has
        finished, and the next one does the rest.

        Args:
            now: The time that ages are counted to. Without a zone it is in UTC.
            dry_run: Only count the rows.
            progress: Called now and then with the rows moved so far and the rows due.
        """
        if dry_run:
            return maintain.count_due(self._catalog, self._state(), now)
        return maintain.archive(self._catalog, self._state(), now, progress or (lambda *_: None))

    # Upkeep

    def compact(self) -> None:
        """Merges the segments now and drops their dead rows, which otherwise happens by itself."""
        self._upkeep.instead(self._state(), maintain.compact)

    def vacuum(self, history: timedelta | None = None) -> None:
        """Frees now what no kept version and no running read needs.

        `history` replaces the table's own for this call: `timedelta(0)` keeps only the newest.
        """
        if history is not None and not (isinstance(history, timedelta) and history >= timedelta()):
            raise QueryError(f"history must be a timedelta that is not negative, not {history!r}")
        maintain.vacuum_now(self._catalog, self._state(), history)

    def purge(self) -> None:
        """Erases for good what was deleted, replaced or dropped, with the history and tombstones.

        Raises `StorageError`, naming the process, if a read of an old version does not end in time.
        """
        self._upkeep.instead(self._state(), maintain.purge)

    def __repr__(self) -> str:
        try:
            state = self._state()
        except Error as error:
            return f"<pystore.Table {self._name!r}: {error}>"
        lines = [f"<pystore.Table {self._name!r}: {_summary(state)}>"]
        columns = state.definition.columns
        for position, column in enumerate(columns[:_COLUMNS_SHOWN]):
            role = _role(state.definition, position)
            line = f"  {column.name}: {column.type}" + (f" ({role})" if role else "")
            lines.append(printable(line))
        if len(columns) > _COLUMNS_SHOWN:
            lines.append(f"  and {len(columns) - _COLUMNS_SHOWN:,} more")
        return "\n".join(lines)

    def _repr_html_(self) -> str | None:
        try:
            state = self._state()
        except Error:
            return None  # the notebook then shows the plain repr, which says why
        columns = state.definition.columns
        rows = [
            (column.name, str(column.type), _role(state.definition, position))
            for position, column in enumerate(columns[:_COLUMNS_SHOWN])
        ]
        note = f"Table {self._name}: {_summary(state)}, {len(columns):,} columns"
        return html_table([("column", "type", "role")], rows, note)

    def _state(self) -> TableState:
        return self._catalog.current(self._name, self._id)

    def _redefine(self, alter: Callable[[TableDefinition], TableDefinition]) -> int:
        with self._catalog.lock_table(self._state()):
            state = self._state()
            return self._catalog.commit(Commit([Change(state, definition=alter(state.definition))]))


def _summary(state: TableState) -> str:
    rows = state.live_rows
    return (
        f"{state.definition.model}, {rows:,} row{'' if rows == 1 else 's'}, "
        f"{state.size:,} bytes, version {state.stamp.changed}"
    )


def _role(table: TableDefinition, position: int) -> str:
    column = table.columns[position]
    roles = [
        position in table.key and f"key {table.key.index(position) + 1} of {len(table.key)}",
        position == table.sequence and "sequence",
        column.aggregate,
        column.index and f"{column.index} index",
        any(split.column == column.id for split in table.partition_by) and "partitions",
    ]
    return ", ".join(role for role in roles if role).replace("key 1 of 1", "key")
