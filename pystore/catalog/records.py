"""The bytes of the catalog's records, and the checksum that ends each of its rows."""

import json
import sqlite3
import struct
import zlib
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyroaring import BitMap64

from pystore.catalog.dead import DeadRows, Rows
from pystore.catalog.state import Delta, SegmentEntry, Stamp, TableState
from pystore.schema import TableDefinition
from pystore.segment import SegmentCache, StoredSegment

# So few dead rows are listed as they are. Roaring takes about a microsecond and ten bytes for each
# row that has no neighbour.
_MOST_LISTED_ROWS = 512
_HEADER_SIZE = struct.Struct("<I")
to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode


class DamagedCatalogError(sqlite3.DatabaseError):
    """Damage that SQLite does not notice. It is reported as SQLite's own findings are."""


def sealed(*values: int | str | bytes) -> tuple[int | str | bytes, ...]:
    """A row with its checksum appended. Only the last value may be bytes."""
    return (*values, _checksum(values))


def unsealed(row: Sequence[Any]) -> Sequence[Any]:
    """The values of a row that `sealed` made."""
    values = row[:-1]
    if _checksum(values) != row[-1]:
        raise DamagedCatalogError("a record does not match its checksum")
    return values


def _checksum(values: Sequence[object]) -> int:
    if isinstance(values[-1], bytes):
        return zlib.crc32(values[-1], _checksum(values[:-1]))
    return zlib.crc32(ascii(values).encode())


def encode_delta(delta: Delta) -> bytes:
    """Dead rows are one Roaring bitmap, whose upper 32 bits count the segments in the header."""
    counts = [len(rows) for rows in delta.dead.values()]
    header = [delta.added, delta.retired, list(delta.dead), counts]
    if not counts:
        return _join(header, b"")
    rows = np.concatenate(list(delta.dead.values()), dtype="<u4")
    if len(rows) <= _MOST_LISTED_ROWS:
        return _join(header, rows.tobytes())
    addresses = np.repeat(np.arange(len(counts), dtype=np.uint64) << np.uint64(32), counts) | rows
    bitmap = BitMap64(array("Q", addresses.tobytes()))
    assert len(bitmap) == len(addresses), "a row dies twice"
    return _join(header, bitmap.serialize())


def decode_delta(record: bytes) -> Delta:
    (added, retired, segments, counts), payload = _split(record)
    dead: dict[str, Rows] = {}
    if counts:
        if sum(counts) <= _MOST_LISTED_ROWS:
            rows = np.frombuffer(payload, np.uint32)
        else:
            addresses = np.frombuffer(BitMap64.deserialize(payload).to_array(), np.uint64)
            rows = addresses.astype(np.uint32)
        start = 0
        for segment, count in zip(segments, counts, strict=True):
            dead[segment] = rows[start : start + count]
            start += count
    return Delta([StoredSegment(*values) for values in added], retired, dead)


def encode_checkpoint(state: TableState) -> bytes:
    """Dead rows are compressed masks here, since a mask is what opening a table needs."""
    segments, masks = [], []
    for entry in state.entries.values():
        mask = b""
        if entry.dead_rows:
            mask = pa.compress(entry.dead.mask(entry.rows).data, "zstd", asbytes=True)
        segments.append([entry.stored, entry.added, entry.dead_rows, len(mask)])
        masks.append(mask)
    return _join([state.definition.to_json(), segments], b"".join(masks))


def decode_checkpoint(
    record: bytes, table_id: int, stamp: Stamp, cache: SegmentCache, known: TableDefinition | None
) -> TableState:
    """The definition is `known` itself if they are equal, so that plans cached for it stay."""
    (definition, segments), payload = _split(record)
    entries = {}
    start = 0
    for values, added, dead_rows, mask_size in segments:
        stored, dead = StoredSegment(*values), DeadRows()
        if dead_rows:
            mask = pa.decompress(payload[start : start + mask_size], -(-stored.rows // 8), "zstd")
            dead = DeadRows(dead_rows, np.frombuffer(memoryview(mask), np.uint8))
            start += mask_size
        entries[stored.id] = SegmentEntry(stored, added, dead, table_id, cache)
    if known is None or known.to_json() != definition:
        known = TableDefinition.from_json(definition)
    state = TableState(table_id, known, stamp, entries, cache)
    state.checkpoint_size = len(record)
    return state


def _join(header: object, payload: bytes) -> bytes:
    text = to_json(header).encode()
    return _HEADER_SIZE.pack(len(text)) + text + payload


def _split(record: bytes) -> tuple[Any, bytes]:
    end = _HEADER_SIZE.size + _HEADER_SIZE.unpack_from(record)[0]
    return _from_json(record[_HEADER_SIZE.size : end].decode())[0], record[end:]
