"""A position as URL-safe text, tied to its table and its query.

A token is base64url, without padding, of a header, the position's values, and a CRC-32C of both.
It holds values and no addresses, so it outlives every rewrite of the table.
"""

import base64
import hashlib
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pystore import native
from pystore.catalog import TableState
from pystore.cursor.position import START, Ordinal, Position
from pystore.errors import QueryError
from pystore.native.program import Kind
from pystore.query.constants import read_parameter
from pystore.query.sqltypes import NotNativeError
from pystore.query.statement import Params, Statement
from pystore.schema import TableDefinition

_FORMAT = 1
_DIGEST_BYTES = 6
# The format, and the digests of the table, of the query as written, and of the query by column id.
_HEADER = struct.Struct("<B" + 3 * f"{_DIGEST_BYTES}s")
_WORD = struct.Struct("<I")
# A value starts with one of these tags, or else with the number of bytes of an integer.
_NULL, _TEXT = 0xFF, 0xFE
_INTEGER_LIMIT = 10**38  # no stored value is this large
_NAME_OR_MARK = re.compile(r'"((?:[^"]|"")*+)"|(\w+|\S)')


class Tokens:
    """Writes and reads the tokens of one query on one table.

    A query is the same if it is written the same, or if it names the same columns, which lets
    paging go on under a column's new name.
    """

    def __init__(
        self,
        state: TableState,
        positions: Sequence[int] | None,
        where: str | None,
        params: Params,
        tier: str,
    ) -> None:
        """`positions` are those of the columns asked for, or None for whichever the table has."""
        self._definition = definition = state.definition
        statement = Statement(where or "", _sets_in_order(params))
        columns = positions and [definition.columns[at].id for at in positions]
        rest = (columns, statement.tokens, _identify(statement.params or None), tier)
        shape = [list(_words(text, definition)) for text in statement.shape]
        self._table = _digest(definition.uid, state.id, definition.name)
        self._as_written, self._by_id = _digest(statement.shape, rest), _digest(shape, rest)

    def write(self, position: Position) -> str:
        body = _HEADER.pack(_FORMAT, self._table, self._as_written, self._by_id)
        body += b"".join(map(_packed, position))
        return _as_text(body + _WORD.pack(native.checksum(body)))

    def read(self, token: object) -> Position:
        body = _checked(token)
        format, table, as_written, by_id = _HEADER.unpack_from(body)
        if format != _FORMAT:
            raise QueryError("this cursor token is from another release of pystore; start again")
        if table != self._table:
            raise QueryError(
                f"this cursor token is not from table {self._definition.name!r} but from another, "
                f"or from an earlier table of that name; start again without `after`"
            )
        if as_written != self._as_written and by_id != self._by_id:
            raise QueryError(
                "this cursor token is from another query; "
                "pass the columns, where, params and tier that it was made with"
            )
        position = tuple(_unpacked(body[_HEADER.size :]))
        if position != START and not _fits(position, self._definition):
            raise _damaged()
        return position


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=_DIGEST_BYTES).digest()


def _words(text: str, definition: TableDefinition) -> Iterator[int | str]:
    """SQL without literals, with each column's name as its id, and without its spacing."""
    for quoted, bare in _NAME_OR_MARK.findall(text):
        word = bare or quoted.replace('""', '"')
        position = definition.find(word)
        yield word.lower() if position is None else definition.columns[position].id


def _sets_in_order(value: Any) -> Any:
    """The order of a set differs from one process to the next."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Mapping):
        return {name: _sets_in_order(each) for name, each in value.items()}
    return [*map(_sets_in_order, value)] if isinstance(value, list | tuple) else value


def _identify(value: Any) -> object:
    """Parameters, in a form whose text is the same wherever they mean the same."""
    if isinstance(value, dict):
        return sorted((str(name).lower(), ascii(_identify(each))) for name, each in value.items())
    if isinstance(value, list):
        return [*map(_identify, value)]
    try:
        constant = read_parameter(value)
    except NotNativeError:
        return value
    return constant.value, constant.type.name


def _packed(value: Ordinal) -> bytes:
    if value is None:
        return bytes([_NULL])
    if isinstance(value, bytes):
        return bytes([_TEXT]) + _WORD.pack(len(value)) + value
    size = value.bit_length() // 8 + 1
    return bytes([size]) + value.to_bytes(size, "little", signed=True)


def _unpacked(data: bytes) -> Iterator[Ordinal]:
    at = 0
    while at < len(data):
        tag = size = data[at]
        at += 1
        if tag == _NULL:
            yield None
            continue
        if tag == _TEXT:
            size, at = int.from_bytes(data[at : at + _WORD.size], "little"), at + _WORD.size
        if at + size > len(data):
            raise _damaged()
        value, at = data[at : at + size], at + size
        yield value if tag == _TEXT else int.from_bytes(value, "little", signed=True)


def _fits(position: Position, definition: TableDefinition) -> bool:
    """A checksum stops accidents, but anyone can compute one."""
    kinds = [definition.stored_columns[at].kind for at in definition.total_order]
    return len(position) == len(kinds) and all(map(_is_of_kind, position, kinds))


def _is_of_kind(value: Ordinal, kind: Kind) -> bool:
    if value is None or isinstance(value, bytes):
        return value is None or kind is Kind.TEXT
    if kind is Kind.FLOAT:
        return native.float_rank(float("-inf")) <= value <= native.float_rank(float("nan"))
    return kind is Kind.INTEGER and abs(value) < _INTEGER_LIMIT


def _as_text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _checked(token: object) -> bytes:
    """The bytes before the checksum."""
    if not isinstance(token, str):
        raise QueryError(f"after must be a cursor's token or None, not {type(token).__name__}")
    try:
        data = base64.urlsafe_b64decode(token + "=" * (-len(token) % 4))
    except ValueError:
        raise _damaged() from None
    body, checksum = data[: -_WORD.size], data[-_WORD.size :]
    # The decoder skips foreign characters and spare bits, so only writing the text again tells.
    sound = _as_text(data) == token and checksum == _WORD.pack(native.checksum(body))
    if not sound or len(body) < _HEADER.size:
        raise _damaged()
    return body


def _damaged() -> QueryError:
    return QueryError("this cursor token is damaged or incomplete; pass `token` exactly as it was")
