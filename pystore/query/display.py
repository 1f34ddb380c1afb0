"""Rows as text for a terminal and as HTML for a notebook. No value is ever taken for markup."""

import html
import unicodedata
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from pystore.schema.types import is_number

SHOWN_ROWS = 10
_SHOWN_COLUMNS = 20
_CELL_LENGTH = 40


def printable(text: str) -> str:
    """The text, with control and direction characters spelled out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def cell(value: object) -> str:
    text = "NULL" if value is None else str(value)
    return printable(text if len(text) <= _CELL_LENGTH else text[: _CELL_LENGTH - 3] + "...")


def _width(text: str) -> int:
    spacing = (each for each in text if not unicodedata.combining(each))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in spacing)


def aligned(table: Sequence[Sequence[str]], right: Sequence[bool] = ()) -> list[str]:
    """One line for each row of cells. `right` marks the columns to align on the right."""
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]

    def padded(position: int, text: str) -> str:
        room = " " * (widths[position] - _width(text))
        return room + text if right and right[position] else text + room

    return ["  ".join(map(padded, range(len(row)), row)).rstrip() for row in table]


def _value(scalar: "pa.Scalar[Any]") -> object:
    try:
        return scalar.as_py()
    except (OverflowError, ValueError):  # a time that Python has no object for
        return getattr(scalar, "value", "?")


def _cells(head: pa.Table) -> list[list[str]]:
    """The names, the types and then the rows."""
    columns = [
        [cell(field.name), cell(field.type), *(cell(_value(each)) for each in column[:SHOWN_ROWS])]
        for field, column in zip(head.schema, head.columns[:_SHOWN_COLUMNS], strict=False)
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def _footer(head: pa.Table) -> str:
    rows = f"{head.num_rows} row{'' if head.num_rows == 1 else 's'}"
    if head.num_rows > SHOWN_ROWS:
        rows = f"the first {SHOWN_ROWS} rows"
    hidden = head.num_columns > _SHOWN_COLUMNS
    return rows + f", {_SHOWN_COLUMNS} of {head.num_columns} columns" * hidden


def as_text(head: pa.Table) -> str:
    """`head` holds one row more than is shown, if there is one."""
    numbers = [is_number(type) for type in head.schema.types]
    lines = aligned(_cells(head), numbers)
    rule = "-" * max(map(_width, lines))
    return "\n".join([*lines[:2], rule, *lines[2:], f"({_footer(head)})"])


def as_html(head: pa.Table) -> str:
    cells = _cells(head)
    return html_table(cells[:2], cells[2:], _footer(head))


def html_table(head: Sequence[Sequence[str]], body: Sequence[Sequence[str]], note: str) -> str:
    def rows(table: Sequence[Sequence[str]], tag: str) -> str:
        cells = ([f"<{tag}>{html.escape(each)}</{tag}>" for each in row] for row in table)
        return "".join(f"<tr>{''.join(row)}</tr>" for row in cells)

    # The classes keep a notebook from typesetting what lies between two dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore"><table>'
        f"<thead>{rows(head, 'th')}</thead><tbody>{rows(body, 'td')}</tbody>"
        f"</table><small>{html.escape(note)}</small></div>"
    )
