"""What a statement reads, found in the tree from DuckDB's own parser, and what it may not do."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pystore.errors import QueryError
from pystore.schema import fold_case

_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
# Other table functions read files, or change the state of the engine that all queries share.
_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "repeat", "unnest")


@dataclass
class Outline:
    """All names are folded."""

    mentions: Counter[str] = field(default_factory=Counter)  # of tables and of WITH clauses
    defined: set[str] = field(default_factory=set)  # by WITH
    words: set[str] = field(default_factory=set)  # whatever could name a column
    whole: set[str] = field(default_factory=set)  # tables whose columns are needed unnamed


def outline_of(statement: Any) -> Outline:
    """Raises `QueryError` for anything but reading tables."""
    outline = Outline()
    as_rows: set[str] = set()
    aliases: list[tuple[str, str]] = []
    only_counted: set[int] = set()
    for part in _parts(statement, into_queries=True):
        _check(part)
        names = [
            *part.get("column_names", ()),
            *part.get("using_columns", ()),
            *part.get("path", ()),
        ]
        outline.words.update(map(fold_case, names))
        if part.get("class") in ("COLUMN_REF", "STAR", "FUNCTION"):
            last = part.get("column_names") or [part.get("relation_name") or part.get("schema")]
            as_rows.add(fold_case(last[-1] or ""))
        if part.get("type") == "BASE_TABLE":
            outline.mentions[name := fold_case(part["table_name"])] += 1
            aliases.append((fold_case(part["alias"]) or name, name))
        if part.get("subquery_type") == "EXISTS" and not part["subquery"]["node"]["modifiers"]:
            only_counted.add(id(part["subquery"]["node"]))
        if "cte_map" in part:
            outline.defined.update(fold_case(each["key"]) for each in part["cte_map"]["map"])
            outline.whole.update(_read_whole(part, id(part) in only_counted))
    outline.whole.update(name for alias, name in aliases if alias in as_rows)
    return outline


def _parts(tree: Any, *, into_queries: bool) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += part
        elif isinstance(part, dict) and (into_queries or part is tree or "cte_map" not in part):
            yield part
            pending += part.values()


def _check(part: dict[str, Any]) -> None:
    if "cte_map" in part and part["type"] not in _READING_NODES:
        raise QueryError("SQL can only read; change tables with write and delete")
    if part.get("type") == "SHOW_REF" and not part.get("query"):
        raise QueryError("SHOW is not available; the database's tables() lists its tables")
    if part.get("type") == "TABLE_FUNCTION":
        name = part["function"].get("function_name", "")
        if name.lower() not in _TABLE_FUNCTIONS:
            raise QueryError(
                f"the table function {name!r} is not available, since SQL reads only the"
                f" database; those allowed are {', '.join(_TABLE_FUNCTIONS)}"
            )


def _read_whole(query: dict[str, Any], only_counted: bool) -> list[str]:
    """The tables in the query's FROM clause, if it uses columns without naming them."""
    if only_counted and all(
        each["class"] == "STAR" and _is_bare(each) for each in query.get("select_list", [])
    ):
        query = {**query, "select_list": []}
    parts = list(_parts(query, into_queries=False))
    unnamed = any(
        part.get("class") in ("STAR", "POSITIONAL_REFERENCE")
        or part.get("ref_type") == "NATURAL"
        or part.get("type") == "PIVOT"
        or (part.get("column_name_alias") and part.get("type") != "SUBQUERY")
        for part in parts
    )
    tables = (part for part in parts if part.get("type") == "BASE_TABLE")
    return [fold_case(table["table_name"]) for table in tables] if unnamed else []


def _is_bare(star: dict[str, Any]) -> bool:
    return not any(value for name, value in star.items() if name.endswith(("_list", "expr")))
