"""Join keys as filters: once a small table is read, a large one needs only its matching rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from sqlglot import exp

from pystore.native.program import Filter, Kind, Within
from pystore.query.cost import plan_filter
from pystore.query.intervals import union
from pystore.query.sqltypes import Family
from pystore.query.statistics import Statistics
from pystore.query.syntax import Node, is_plain, operands, unwrapped
from pystore.query.values import column_type
from pystore.schema import Column, TableDefinition, array_to_scalars, fold_case

# Making a filter of one key costs about what handing this many rows to DuckDB does.
_ROWS_PER_KEY = 200
_FEW_KEYS, _MOST_KEYS = 64, 100_000
_MOST_PASSING = 0.5


class Link(NamedTuple):
    """A row counts only if its value at `position` is in `column` of the other `table`."""

    position: int
    table: str
    column: str


def links_in(condition: Node, table: Node, tables: Mapping[str, TableDefinition]) -> Iterator[Link]:
    """The equalities between a column of this mention of a table and one of another table."""
    for term in operands(condition, exp.And):
        if not isinstance(term, exp.EQ):
            continue
        sides = [_resolve(unwrapped(side), tables) for side in (term.this, term.expression)]
        for own, other in (sides, sides[::-1]):
            if own and other and own[0] is table:
                name = fold_case(other[0].name)
                column = tables[name].columns[other[1]]
                if _match_exactly(tables[fold_case(table.name)].columns[own[1]], column):
                    yield Link(own[1], name, column.name)


def _match_exactly(one: Column, other: Column) -> bool:
    """Whether the two are equal in SQL just when their stored values are."""
    family = column_type(one).family
    return family is column_type(other).family and family in (Family.INTEGER, Family.VARCHAR)


def _resolve(column: Node, tables: Mapping[str, TableDefinition]) -> tuple[Node, int] | None:
    """The mention of a table and the position in it, if a column's name surely means that."""
    if not isinstance(column, exp.Column) or column.db or column.is_star:
        return None
    qualifier, name = fold_case(column.table), fold_case(column.name)
    inner: Node = column
    while clause := inner.find_ancestor(exp.Where, exp.Join, exp.Select):
        select = clause.parent
        if not isinstance(select, exp.Select) or isinstance(clause, exp.Select):
            return None
        joins = select.args.get("joins") or []
        if not select.args.get("from_") or not all(
            is_plain(j, "this", "on", "side", "kind") for j in joins
        ):
            return None
        if any(join.kind in ("SEMI", "ANTI") for join in joins):
            return None
        visible = joins if isinstance(clause, exp.Where) else joins[: (clause.index or 0) + 1]
        sources = [each.this for each in (select.args["from_"], *visible)]
        stored = [each for each in sources if _is_stored(each, tables)]
        found = [
            (each, position)
            for each in stored
            if qualifier in ("", fold_case(each.alias_or_name))
            and (position := tables[fold_case(each.name)].find(name)) is not None
        ]
        if found:
            return found[0] if len(found) == 1 else None
        # The name may belong to the query around this one, unless something here could claim it.
        claims = {fold_case(each.alias_or_name) for each in (*stored, *select.expressions)}
        claims.update(
            fold_case(c.name) for each in stored for c in tables[fold_case(each.name)].columns
        )
        if (
            len(stored) < len(sources)
            or isinstance(clause, exp.Join)
            or (qualifier or name) in claims
        ):
            return None
        inner = select
    return None


def _is_stored(source: Node, tables: Mapping[str, TableDefinition]) -> bool:
    return (
        isinstance(source, exp.Table)
        and fold_case(source.name) in tables
        and is_plain(source, "this", "alias")
        and not source.alias_column_names
    )


def key_filters(
    links: Sequence[Link], read: Mapping[str, pa.Table], statistics: Statistics
) -> Iterator[Filter]:
    """For each link to a table that was `read` with few rows, a test of its keys, if that pays."""
    most = min(_FEW_KEYS + statistics.rows // _ROWS_PER_KEY, _MOST_KEYS)
    for position, table, column in links:
        if table not in read or read[table].num_rows > most:
            continue
        keys: list[Any] = [
            key
            for chunk in read[table][column].chunks
            for key in array_to_scalars(chunk)
            if key is not None
        ]
        step = b"\0" if statistics.definition.columns[position].kind is Kind.TEXT else 1
        test = Within(position, union((key, key + step) for key in keys))
        if plan_filter(test, statistics).share < _MOST_PASSING:
            yield test
