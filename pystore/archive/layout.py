"""Splitting a segment into an object, which holds its pages, and a stub, which stays local."""

import struct
from collections.abc import Callable, Collection
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pystore import native
from pystore.errors import CorruptionError

Pages: TypeAlias = NDArray[np.int64]  # their numbers in a segment's directory

_MAGIC = b"PYSTARC1"
# The magic, the checksum of all that follows it, and the size of the body once decompressed.
_FRAME = struct.Struct("<8sIQ")
_CHECKED_FROM = 12
# The sizes of the segment, of what precedes its first page, and of its directory; its page count.
_BODY = struct.Struct("<4Q")
# Where a page is. One that is stored in as many bytes as it has is not compressed.
_PLACE = np.dtype(
    [("offset", "<i8"), ("stored", "<i8"), ("size", "<i8"), ("checksum", "<u4"), ("local", "<u4")]
)
_LEVEL = 9
_LEAST_SAVING = 0.02
# Dictionaries and symbol tables are needed by every read, so the stub takes those that it can.
_LOCAL_SHARE = 0.02
_LOCAL_BYTES = 4096


class Packed(NamedTuple):
    stub: bytes
    pages: bytes  # the object


def pack(data: bytes, *, keyed: bool, zoned: Collection[int]) -> Packed:
    """`data` is a segment without secondary indexes.

    If it is `keyed`, the columns of each page of rows lie side by side, so that a range of keys is
    one request. The dictionaries of the columns with `zoned` ids stay local: zones need them.
    """
    segment = native.Segment(data, "a new segment")
    ids = segment.ids()
    columns = np.stack([segment.pages(id) for id in ids])
    numbers = columns[:, :, 0]
    spans = {number: (offset, size) for number, offset, size in columns.reshape(-1, 3).tolist()}
    codec = pa.Codec("zstd", _LEVEL)
    stored = {
        number: _compressed(codec, data[offset : offset + size])
        for number, (offset, size) in spans.items()
    }
    tables = numbers[:, -1].tolist()
    local = [table for table, id in zip(tables, ids, strict=True) if id in zoned]
    room = max(_LOCAL_SHARE * sum(map(len, stored.values())), _LOCAL_BYTES)
    for table in sorted(set(tables) - set(local), key=lambda table: len(stored[table])):
        if (room := room - len(stored[table])) >= 0:
            local.append(table)
    remote = [table for table in tables if table not in local]
    remote += (numbers[:, :-1].T if keyed else numbers[:, :-1]).ravel().tolist()

    places = np.zeros(len(spans), _PLACE)
    for is_local, group in enumerate((remote, local)):
        offset = 0
        for number in group:
            page = stored[number]
            places[number] = offset, len(page), spans[number][1], native.checksum(page), is_local
            offset += len(page)
    directory = segment.directory()
    start = min([len(data) - len(directory), *(at for at, size in spans.values() if size)])
    body = b"".join(
        [
            _BODY.pack(len(data), start, len(directory), len(places)),
            *(data[:start], directory, places.tobytes()),
            *(stored[number] for number in local),
        ]
    )
    framed = _FRAME.pack(_MAGIC, 0, len(body)) + codec.compress(body, asbytes=True)
    frame = _FRAME.pack(_MAGIC, native.checksum(framed[_CHECKED_FROM:]), len(body))
    return Packed(frame + framed[_FRAME.size :], b"".join(stored[number] for number in remote))


def _compressed(codec: pa.Codec, page: bytes) -> bytes:
    smaller: bytes = codec.compress(page, asbytes=True)
    return smaller if len(smaller) < len(page) * (1 - _LEAST_SAVING) else page


class Stub:
    """All that is known of an archived segment without a request."""

    def __init__(self, data: bytes, name: str, url: str, object_size: int) -> None:
        """`name` is what errors call the stub."""
        self.url = url
        self.object_size = object_size
        magic, checksum, size = _FRAME.unpack_from(data.ljust(_FRAME.size))
        if magic != _MAGIC or checksum != native.checksum(data[_CHECKED_FROM:]):
            raise CorruptionError(f"{name!r} is damaged: it fails its checksum")
        body = pa.BufferReader(pa.decompress(data[_FRAME.size :], size, "zstd"))
        self._segment_size, start, directory_size, count = _BODY.unpack(body.read(_BODY.size))
        self._start = body.read(start)
        self._directory = body.read(directory_size)
        self.places = np.frombuffer(body.read(count * _PLACE.itemsize), _PLACE)
        self._local = body.read()

    def remote(self, pages: Pages) -> Pages:
        """Those of the pages that are in the object, each once and in its order."""
        asked = np.zeros(len(self.places), bool)
        asked[pages] = True
        found = np.flatnonzero(asked & (self.places["local"] == 0) & (self.places["size"] > 0))
        in_order: Pages = found[np.argsort(self.places["offset"][found])]
        return in_order

    def cut(self, page: int, data: bytes, start: int) -> bytes:
        """A page as it is stored, checked, out of the bytes of its file from `start` on."""
        offset, size, _, checksum, _ = self.places[page].item()
        stored = data[offset - start : offset - start + size]
        if native.checksum(stored) != checksum:
            raise CorruptionError(
                f"archived {self.url!r} is damaged: the page at byte {offset} fails its checksum"
            )
        return stored

    def expand(self, page: int, stored: bytes) -> bytes:
        """A page as the kernels read it."""
        size = int(self.places["size"][page])
        return stored if len(stored) == size else pa.decompress(stored, size, "zstd", asbytes=True)

    def open(self, fetch: Callable[[int], bytes]) -> native.Segment:
        """A segment that holds only the local pages, and asks `fetch` for the others."""
        segment = native.Segment(self._directory, f"archived {self.url!r}", fetch)
        for page in np.flatnonzero(self.places["local"] * self.places["size"]).tolist():
            segment.supply(page, self.expand(page, self.cut(page, self._local, 0)))
        return segment

    def unpack(self, pages: bytes) -> bytes:
        """The segment that `pack` was given, from the whole object. Every byte is checked."""

        def page_of(page: int) -> bytes:
            file = self._local if self.places["local"][page] else pages
            return self.expand(page, self.cut(page, file, 0))

        segment = self.open(page_of)
        whole = bytearray(self._segment_size)
        whole[: len(self._start)] = self._start
        whole[-len(self._directory) :] = self._directory
        for id in segment.ids():
            for page, offset, size in segment.pages(id).tolist():
                whole[offset : offset + size] = page_of(page)
        native.Segment(whole, f"archived {self.url!r}").verify()
        return bytes(whole)
