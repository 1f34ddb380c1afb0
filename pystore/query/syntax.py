"""The syntax tree of a shape, in which each literal and parameter stands as its slot's number."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import sqlglot
from sqlglot import exp

from pystore.query.comparison import MIRRORED
from pystore.query.sqltypes import NotNativeError
from pystore.query.statement import QUOTED_OR_COMMENT

Node: TypeAlias = exp.Expr

COMPARISONS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
_MAX_NESTING = 45
_MAX_OPEN_JOINS = 6  # each join without a condition doubles the time that sqlglot takes
_QUERY_START = re.compile(r"[\s(]*(?:select|with|from)\b", re.IGNORECASE)
_NESTING = re.compile(
    r"[(\[{]|\bcase\b|(?P<closes>[)\]}]|\bend\b)|(?P<call>\b(?!(?:and|or|not)\b)\w++\s*+[(\[])",
    re.IGNORECASE,
)
# What sqlglot, or the split into slots, reads otherwise than DuckDB does.
_MISREAD = re.compile(
    r"""  \$ | /\* | [^\x00-\x7f](?<!\w)  # dollar quotes, nested comments, unusual spaces
        | (?<!\w)[exbn]\0 | &\0           # strings with a prefix
        | \0[\w.]                         # 0x10, 1a, 1.2.3
        | (?:[-+*/%(,=<>]|\b(?:select|distinct|all|by))\s*\+   # a unary plus, which sqlglot drops
        | '                               # an unclosed quote
        | (?:(?:\bnot\b|[-+~])\s*){8}     # more prefixes than the parser's stack should hold
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Slips that sqlglot forgives. DuckDB is left to describe them.
_FORGIVEN = re.compile(
    r"""  (?:[,(]|\b(?:select|distinct))\s*, | ,\s*(?:\)|(?:group|order|where)\b)
        | \bexclude\s*\(\s*\)
        | \b(?:by|as)\s*(?:[,;)]|\Z|\b(?:from|where|group|having|order|limit)\b)
        | \b(?:group|order)\b(?!\s*by\b) | \bselect\s+as\b | \bnot\s+is\b | !(?!=) | <=>
    """,
    re.VERBOSE | re.IGNORECASE,
)
_TESTS = (exp.Predicate, exp.Escape)


def parse(shape: tuple[str, ...]) -> Node:
    """The tree of one query, if it is sure to be the tree that DuckDB would build."""
    bare = re.sub(QUOTED_OR_COMMENT, _blank, "\0".join(shape))
    if not _QUERY_START.match(bare) or _MISREAD.search(bare) or _nesting(bare) > _MAX_NESTING:
        raise NotNativeError("this syntax")
    words = Counter(re.findall(r"\w+|[()]", bare.lower()))
    if words["join"] - sum(words[each] for each in ("on", "using", "cross")) > _MAX_OPEN_JOINS:
        raise NotNativeError("this syntax")
    slots = range(len(shape) - 1)
    text = "".join(f"{shape[slot]} '#{slot}' " for slot in slots) + shape[-1]
    try:
        trees = [tree for tree in sqlglot.parse(text, dialect="duckdb") if _is_statement(tree)]
    except Exception:  # besides its own errors, sqlglot lets others escape on odd input
        raise NotNativeError("this syntax") from None
    tree = trees[0] if len(trees) == 1 else None
    if tree is None or set(slots_in(tree)) != set(slots) or any(map(_is_chained, tree.walk())):
        raise NotNativeError("this syntax")
    if _FORGIVEN.search(bare) or _lacks_a_word(tree, words):
        raise NotNativeError("this syntax")
    return tree


def _lacks_a_word(tree: Node, words: Counter[str]) -> bool:
    """sqlglot does without a closing bracket, a THEN, and the AND of BETWEEN."""
    ands = sum(1 for _ in tree.find_all(exp.And, exp.Between))
    return words["("] != words[")"] or words["when"] != words["then"] or words["and"] != ands


def _is_statement(tree: Node | None) -> bool:
    return tree is not None and not isinstance(tree, exp.Semicolon)


def _blank(match: re.Match[str]) -> str:
    if match[0].startswith('"'):
        return '""'
    return "/*" if "/*" in match[0][2:] and match[0].startswith("/*") else " "


def _nesting(bare: str) -> int:
    """A call counts thrice, since sqlglot may parse it twice: as a type, then as a function."""
    depths, deepest = [0], 0
    for match in _NESTING.finditer(bare):
        if not match["closes"]:
            depths.append(depths[-1] + (3 if match["call"] else 1))
            deepest = max(deepest, depths[-1])
        elif len(depths) > 1:
            depths.pop()
    return deepest


def _is_chained(node: Node) -> bool:
    """Whether a test is the bare operand of another, where the two parsers' precedence differs."""
    parent = node.parent
    return (
        isinstance(node, (*_TESTS, exp.Not))
        and not isinstance(node, exp.Func | exp.SubqueryPredicate)
        and isinstance(parent, exp.Predicate)
        and not isinstance(parent, exp.Func)
    )


def slot_of(node: Node | None) -> int | None:
    if isinstance(node, exp.Literal | exp.Var) and node.name.startswith("#"):
        return int(node.name[1:])
    return None


def slots_in(tree: Node) -> Iterator[int]:
    return (slot for slot in map(slot_of, tree.walk()) if slot is not None)


def unwrapped(node: Node) -> Node:
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def operands(node: Node, connector: type[exp.Connector]) -> list[Node]:
    """The terms of a chain of ANDs or of ORs, however long and however bracketed."""
    found, pending = [], [node]
    while pending:
        each = unwrapped(pending.pop())
        if isinstance(each, connector):
            pending += [each.expression, each.this]
        else:
            found.append(each)
    return found


def is_plain(node: Node, *parts: str) -> bool:
    """Whether the node has no parts or modifiers but these."""
    return all(name in parts for name, value in node.args.items() if value)


def expect_only(node: Node, *names: str) -> None:
    """Refuses a node with any part or modifier that the caller does not handle."""
    for name, value in node.args.items():
        if value and name not in names:
            raise NotNativeError(f"{node.key.upper()} with {name.strip('_').upper()}")


def _is_constant(node: Node) -> bool:
    return isinstance(node, exp.Literal) or not node.find(exp.Column, exp.AggFunc, exp.Star)


class Test(NamedTuple):
    """A comparison, BETWEEN or IN."""

    symbol: str
    subject: Node
    operands: list[Node]
    against_constants: bool
    list_slot: int | None = None  # of the parameter in `subject IN ?`


def as_test(node: Node) -> Test | None:
    """A comparison with a constant on the left is turned around."""
    subject = node.args.get("this")
    if subject is None:
        return None
    if symbol := COMPARISONS.get(type(node)):
        others = [node.expression]
        if _is_constant(subject):
            symbol, subject, others = MIRRORED[symbol], node.expression, [subject]
    elif isinstance(node, exp.Between):
        expect_only(node, "this", "low", "high")
        symbol, others = "between", [node.args["low"], node.args["high"]]
    elif isinstance(node, exp.In):
        expect_only(node, "this", "expressions", "field")
        symbol, others = "in", node.expressions
        if (slot := slot_of(node.args.get("field"))) is not None:
            return Test(symbol, subject, [], True, slot)
        if not others:
            raise NotNativeError("IN without a list")
    else:
        return None
    constant = not _is_constant(subject) and all(map(_is_constant, others))
    return Test(symbol, subject, others, constant)
