"""The tree of a `pyarrow.compute.Expression`, read from the form in which it is pickled.

That form is an Arrow file. Its one row holds the literals, and its schema's metadata lists the
nodes in prefix order.
"""

import ctypes
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from pystore.schema.types import Array


class Term(NamedTuple):
    """A "field_ref" with a `name`, a "literal" with a `value`, or a call with options."""

    kind: str
    name: str = ""
    value: "Array | None" = None
    args: tuple["Term", ...] = ()


class _ArrowSchema(ctypes.Structure):
    """The start of the C data interface's struct."""

    _fields_ = (
        ("format", ctypes.c_void_p),
        ("name", ctypes.c_void_p),
        ("metadata", ctypes.c_void_p),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _metadata(schema: pa.Schema) -> list[tuple[str, str]]:
    """Keys repeat, so `schema.metadata`, which is a dict, would lose most of them."""
    capsule = schema.__arrow_c_schema__()
    address = _ArrowSchema.from_address(_capsule_pointer(capsule, b"arrow_schema")).metadata

    def take(size: int) -> bytes:
        nonlocal address
        address += size
        return ctypes.string_at(address - size, size)

    def number() -> int:
        return int.from_bytes(take(4), sys.byteorder)

    count = number() if address else 0
    return [(take(number()).decode(), take(number()).decode()) for _ in range(count)]


def read_expression(expression: Any) -> Term | None:
    """None if it holds anything unfamiliar."""
    try:
        _, (buffer,) = expression.__reduce__()
        literals = pa.ipc.open_file(buffer).get_batch(0)
        entries = iter(_metadata(literals.schema))
        return _read(*next(entries), entries, literals)
    except (pa.ArrowException, ValueError, StopIteration, RecursionError):
        return None


def _read(key: str, text: str, rest: Iterator[tuple[str, str]], literals: pa.RecordBatch) -> Term:
    if key == "field_ref":
        return Term(key, text)
    if key == "literal":
        return Term(key, value=literals.column(int(text)))
    if key == "nested_field_ref":
        path = [_read(*next(rest), rest, literals) for _ in range(int(text))]
        return Term(key, args=tuple(path[:1]))
    if key != "call":
        raise ValueError(key)
    args, options = [], None
    while (entry := next(rest))[0] != "end":
        if entry[0] == "options":
            options = literals.column(int(entry[1]))
        else:
            args.append(_read(*entry, rest, literals))
    return Term(key, text, options, tuple(args))


def fields_in(term: Term) -> set[str]:
    return {term.name} if term.kind == "field_ref" else set().union(*map(fields_in, term.args))
