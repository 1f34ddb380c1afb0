"""The filters that each table of a query can apply by itself, before DuckDB sees its rows.

DuckDB still applies the whole query, so a filter here may let too many rows through, never too few.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp

from pystore.errors import NotFoundError
from pystore.native.program import Filter
from pystore.query.binder import Binder, Scope
from pystore.query.constants import exactly, read_text
from pystore.query.filters import ALL_ROWS, all_of, any_of, can_fail, rows_where
from pystore.query.links import Link, links_in
from pystore.query.sqltypes import NotNativeError
from pystore.query.statement import Statement
from pystore.query.syntax import Node, as_test, is_plain, operands, slot_of, unwrapped
from pystore.schema import TableDefinition, fold_case

_NOT_FOR_THIS_TABLE = (NotNativeError, NotFoundError, RecursionError)


class Mention(NamedTuple):
    """What one place in a query needs of a table's rows."""

    filter: Filter = ALL_ROWS
    links: tuple[Link, ...] = ()


def _unshadowed(tree: Node, tables: Mapping[str, TableDefinition]) -> dict[str, TableDefinition]:
    """Without the tables whose name some WITH clause also defines."""
    shadowed = {fold_case(each.alias) for each in tree.find_all(exp.CTE)}
    return {name: definition for name, definition in tables.items() if name not in shadowed}


def _scopes(tree: Node, tables: Mapping[str, TableDefinition]) -> Iterator[tuple[Node, Scope]]:
    for table in tree.find_all(exp.Table):
        if definition := tables.get(fold_case(table.name)):
            yield table, Scope(definition, fold_case(table.alias_or_name), {})


def mentions_by_table(
    tree: Node, tables: Mapping[str, TableDefinition], statement: Statement
) -> Mapping[str, list[Mention]]:
    """By folded name."""
    found, tables = defaultdict(list), _unshadowed(tree, tables)
    for table, scope in _scopes(tree, tables):
        binder, conditions = Binder(scope, statement), list(_conditions(table))
        filter = all_of([_implied(condition, binder) for condition in conditions])
        links = (link for condition in conditions for link in links_in(condition, table, tables))
        found[fold_case(table.name)].append(Mention(filter, tuple(links)))
    return found


def _conditions(table: Node) -> Iterator[Node]:
    """The conditions without which a row of this table has no effect on the result."""
    clause = table.parent
    select = clause.parent if isinstance(clause, exp.From | exp.Join) else None
    if not isinstance(select, exp.Select) or clause is None or select.args.get("sample"):
        return
    if not is_plain(table, "this", "alias") or table.alias_column_names:
        return
    for join in select.args.get("joins") or ():
        ordinary = join.side in ("", "LEFT") and join.kind in ("", "INNER", "OUTER", "CROSS")
        if not ordinary or not is_plain(join, "this", "on", "side", "kind", "using"):
            return
        if join.args.get("using") and clause is not select.args.get("from_"):
            # A shared name then means the leftmost table's column.
            shared = {fold_case(each.name) for each in join.args["using"]}
            where = select.args.get("where") or exp.Null()
            if any(fold_case(each.name) in shared for each in where.find_all(exp.Column)):
                return
    if on := clause.args.get("on"):
        yield on
    if (where := select.args.get("where")) and not clause.args.get("side"):
        yield where.this


def _implied(node: Node, binder: Binder) -> Filter:
    """A filter that passes every row for which the condition can be true."""
    node = unwrapped(node)
    if isinstance(node, exp.And | exp.Or):
        parts = [_implied(each, binder) for each in operands(node, type(node))]
        return all_of(parts) if isinstance(node, exp.And) else any_of(parts)
    if not all(binder.position(each) is not None for each in node.find_all(exp.Column)):
        return ALL_ROWS
    try:
        filter = rows_where(binder.condition(node))
    except _NOT_FOR_THIS_TABLE:
        return ALL_ROWS
    # The rest of the query might have kept the failing row away from the test.
    return ALL_ROWS if can_fail(filter) else filter


def casts_against_rounding(
    tree: Node, tables: Mapping[str, TableDefinition], statement: Statement
) -> dict[int, str]:
    """The slots of text that is finer than what it is compared with, and a type that holds it.

    DuckDB would round such text to the column's type.
    """
    casts: dict[int, str] = {}
    for table, scope in _scopes(tree, _unshadowed(tree, tables)):
        select, binder = table.parent_select, Binder(scope, statement)
        for node in select.find_all(exp.Predicate) if select else ():
            with suppress(*_NOT_FOR_THIS_TABLE):
                if node.parent_select is select and (test := as_test(node)):
                    slots = [slot for slot in map(slot_of, test.operands) if slot is not None]
                    casts.update(_too_fine(binder, test.subject, slots, statement))
    return casts


def _too_fine(
    binder: Binder, subject: Node, slots: list[int], statement: Statement
) -> Iterator[tuple[int, str]]:
    for slot in slots:
        value, _, adapts = statement.constant(slot)
        if adapts and isinstance(value, bytes):
            type = binder.bind(subject).type
            constant = read_text(value.decode(), type)
            if exactly(constant, type) is None:
                yield slot, constant.type.name
