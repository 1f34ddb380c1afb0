"""A query that DuckDB runs over native scans, each with only the columns and rows it needs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa

from pystore.catalog import Snapshot
from pystore.errors import NotFoundError
from pystore.query import duck
from pystore.query.constants import cast_for_duckdb
from pystore.query.display import printable
from pystore.query.execution import NativeExecution, Rows, Stats, piece_size
from pystore.query.filters import all_of, any_of
from pystore.query.links import key_filters
from pystore.query.options import ReadOptions
from pystore.query.outline import Outline
from pystore.query.program import Bound, Program, feed_program
from pystore.query.pushdown import Mention, casts_against_rounding, mentions_by_table
from pystore.query.sqltypes import NotNativeError
from pystore.query.statement import Statement
from pystore.query.syntax import Node
from pystore.query.tiered import AnySource
from pystore.schema import fold_case
from pystore.settings import Settings


class Handover:
    """Checks the query when it is made.

    `addressed` maps names to rows that the query sees with each row's address beside its columns.
    """

    def __init__(
        self,
        statement: Statement,
        tree: Node | None,
        reason: str,
        snapshot: Snapshot | None,
        settings: Settings,
        options: ReadOptions,
        addressed: Mapping[str, Rows] | None = None,
    ) -> None:
        self._reason = reason
        self._settings = settings
        self._schema: pa.Schema | None = None
        self._ran = False
        with closing(self._session()) as session:
            outline = session.outline(statement.text)
            tables = _tables(outline, snapshot, addressed or {})
            definitions = {name: rows.statistics.definition for name, rows in tables.items()}
            mentions = mentions_by_table(tree, definitions, statement) if tree else {}
            casts = casts_against_rounding(tree, definitions, statement) if tree else {}
            self._text, self._params = _with_casts(statement, casts)
            self._joins = sum(outline.mentions[name] for name in tables) > 1
            self._scans: dict[str, NativeExecution] = {}
            self._mentions: dict[str, list[Mention]] = {}
            for name, rows in sorted(tables.items(), key=lambda each: each[1].statistics.rows):
                own = mentions.get(name, [])
                self._mentions[name] = own if len(own) == outline.mentions[name] else [Mention()]
                filter = any_of([each.filter for each in self._mentions[name]])
                bound = Bound(_feed(name, rows, outline, name in (addressed or ())), filter)
                self._scans[name] = NativeExecution(rows, bound, settings, options)
            self._names = {name: each.name for name, each in definitions.items()}
            self._names.update({name: name for name in addressed or ()})
            self._bind_empty(session)
            self.column_names, self._integer_sums = session.names(), session.integer_sums()

    def feed(self, name: str) -> Bound:
        """The scan that gives DuckDB the table of this folded name."""
        return self._scans[name].bound

    def _session(self) -> duck.Session:
        return duck.Session(self._settings.threads, self._settings.memory_limit)

    def _bind_empty(self, session: duck.Session) -> None:
        empty = {name: pa.Table.from_batches([], scan.schema) for name, scan in self._scans.items()}
        self._bind(session, empty)

    def _bind(self, session: duck.Session, tables: Mapping[str, pa.Table | duck.Stream]) -> None:
        named = {self._names[name]: rows for name, rows in tables.items()}
        session.bind(self._text, self._params, named)

    @contextmanager
    def _running(self) -> Iterator[duck.Session]:
        """Joins are planned well only over tables of known size, so those that fit are read.

        The smallest come first, since their keys may narrow the others.
        """
        room = self._settings.memory_limit // 2 if self._joins else 0
        tables: dict[str, pa.Table | duck.Stream] = {}
        for name, scan in self._scans.items():
            read = {other: rows for other, rows in tables.items() if isinstance(rows, pa.Table)}
            needs = (
                all_of([filter, *key_filters(links, read, scan.statistics)])
                for filter, links in self._mentions[name]
            )
            scan.bound = scan.bound._replace(filter=any_of(needs))
            rows = _read_within(scan, room) if room else None
            room -= 0 if rows is None else rows.get_total_buffer_size()
            tables[name] = duck.Stream(scan.schema, scan.tables) if rows is None else rows
        with closing(self._session()) as session:
            self._bind(session, tables)
            self._ran = True
            yield session

    @property
    def schema(self) -> pa.Schema:
        if self._schema is None:
            with closing(self._session()) as session:
                self._bind_empty(session)
                self._schema = session.head(0).schema
        return self._schema

    def integer_sums(self) -> Sequence[int]:
        return self._integer_sums

    def read_all(self) -> pa.Table:
        with self._running() as session:
            return session.read_all()

    def tables(self) -> Iterator[pa.Table]:
        with self._running() as session:
            yield from session.tables()

    def head(self, rows: int) -> pa.Table:
        ran = self._ran
        with self._running() as session:
            self._ran = ran
            return session.head(rows)

    def count(self) -> int:
        return sum(table.num_rows for table in self.tables())

    def stats(self) -> Stats | None:
        if not self._ran:
            return None
        parts = [stats for scan in self._scans.values() if (stats := scan.stats())]
        return Stats(
            "duckdb",
            sum(part.rows_scanned for part in parts),
            sum(part.segments_read for part in parts),
            sum(part.partitions_read for part in parts),
        )

    def explain(self) -> list[str]:
        lines = [line for scan in self._scans.values() for line in scan.explain()]
        return [*lines, f"DuckDB runs the rest, because of {printable(self._reason)}"]


class Fetch:
    """Stored columns for the addresses that DuckDB chooses, so that no value passes through it."""

    def __init__(
        self, addresses: Handover, source: AnySource, program: Program, settings: Settings
    ) -> None:
        self._addresses = addresses
        self._source = source
        self._program = program
        self._settings = settings
        self.count, self.stats, self.explain = addresses.count, addresses.stats, addresses.explain

    @property
    def schema(self) -> pa.Schema:
        return self._program.schema

    def integer_sums(self) -> Sequence[int]:
        return ()

    def _take(self, addresses: pa.Table) -> pa.Table:
        segments, rows = (column.to_numpy() for column in addresses.columns)
        taken = self._source.take(segments, rows, self._program.plan, self._settings.threads)
        return self._program.finish(taken)

    def read_all(self) -> pa.Table:
        return self._take(self._addresses.read_all())

    def tables(self) -> Iterator[pa.Table]:
        """Pieces start small, and then follow the size of the rows seen."""
        wanted, step = piece_size(self._settings), 64
        for addresses in self._addresses.tables():
            while addresses.num_rows:
                rows, addresses = self._take(addresses.slice(0, step)), addresses.slice(step)
                step = min(8 * step, wanted * rows.num_rows // (rows.nbytes + 1) + 1)
                yield rows

    def head(self, rows: int) -> pa.Table:
        return self._take(self._addresses.head(rows))


def _tables(
    outline: Outline, snapshot: Snapshot | None, addressed: Mapping[str, Rows]
) -> dict[str, Rows]:
    tables = {}
    for name in outline.mentions:
        if name in addressed:
            tables[name] = addressed[name]
        elif snapshot is not None and (name not in outline.defined or snapshot.has_table(name)):
            tables[name] = Rows.of(snapshot.table(name))
        elif name not in outline.defined:
            raise NotFoundError(f"this condition cannot read table {name!r}")
    return tables


def _feed(name: str, rows: Rows, outline: Outline, addressed: bool) -> Program:
    definition = rows.statistics.definition
    positions = tuple(
        position
        for position, column in enumerate(definition.columns)
        if name in outline.whole or fold_case(column.name) in outline.words
    )
    return feed_program(definition, positions, addressed)


def _read_within(scan: NativeExecution, room: int) -> pa.Table | None:
    batches = []
    for table in scan.tables():
        room -= table.get_total_buffer_size()
        if room < 0:
            return None
        batches += table.to_batches(duck.BATCH_ROWS)
    return pa.Table.from_batches(batches, scan.schema)


def _with_casts(statement: Statement, casts: dict[int, str]) -> tuple[str, Any]:
    """The text and the parameters, changed where DuckDB would drop digits of a constant."""
    params: Any = statement.params and statement.params.copy()
    try:
        keys = statement.parameter_keys()
    except NotNativeError:
        keys = {}
    for slot, key in keys.items():
        if precise := cast_for_duckdb(statement.parameter(slot)):
            params[key], casts[slot] = precise
    if not casts:
        return statement.text, params
    tokens = [
        f" CAST({token} AS {casts[slot]}) " if slot in casts else token
        for slot, token in enumerate(statement.tokens)
    ]
    return statement.with_tokens(tokens), params
