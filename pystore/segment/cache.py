"""Opening segments, and sharing the open ones."""

from collections.abc import Callable
from typing import TYPE_CHECKING
from weakref import WeakSet, WeakValueDictionary

from pystore import native
from pystore.archive import Fetcher, Meter, Stub
from pystore.errors import CorruptionError, LimitError, VersionExpiredError
from pystore.segment.stored import SMALL_BYTES, StoredSegment
from pystore.storage import Directory, names

if TYPE_CHECKING:
    from typing_extensions import Buffer

# Linux allows a process 65,530 mappings by default, and the allocators need their share.
MAX_MAPPINGS = 49_152
CROWDED_MAPPINGS = 16_384


class OpenSegment:
    """Stays in the cache, and mapped, for as long as it is referenced."""

    __slots__ = ("__weakref__", "segment", "stub")

    def __init__(self, segment: native.Segment, stub: Stub | None = None) -> None:
        self.segment = segment
        self.stub = stub  # of an archived segment


_mapped: WeakSet[OpenSegment] = WeakSet()


class SegmentCache:
    """The segments that a handle has open. Versions share them, and so check each page once."""

    def __init__(
        self,
        directory: Directory,
        read_blob: Callable[[str], bytes | None],
        was_retired: Callable[[int, str], bool],
        fetcher: Fetcher,
    ) -> None:
        self.fetcher = fetcher
        self._directory = directory
        self._read_blob = read_blob
        self._was_retired = was_retired
        self._open: WeakValueDictionary[str, OpenSegment] = WeakValueDictionary()
        # Asks that every table but the one with this id let go of its mappings, if it is idle.
        self.make_room: Callable[[int | None], None] = lambda table_id: None

    def open(
        self, stored: StoredSegment, table_id: int | None = None, data: "Buffer | None" = None
    ) -> OpenSegment:
        """`data` spares reading the bytes again, for a caller that has them."""
        opened = self._open.get(stored.id)
        if opened is None and stored.url:
            stub = self._read_stub(stored, table_id)
            opened = self._open[stored.id] = OpenSegment(self.fetcher.open(stub, Meter()), stub)
        elif opened is None:
            mapped = data is None and stored.in_file and stored.size > SMALL_BYTES
            if data is None:
                data = self._map(stored, table_id) if mapped else self.read(stored, table_id)
            opened = self._open[stored.id] = OpenSegment(self._parse(stored, data))
            if mapped:
                _mapped.add(opened)
        return opened

    def read(self, stored: StoredSegment, table_id: int | None) -> bytes:
        """The segment's bytes as they are on disk now."""
        if stored.in_file:
            data = self._directory.read(names.segment_file(stored.id))
        else:
            data = self._read_blob(stored.id)
        if data is None:
            raise self._missing(stored, table_id)
        if len(data) != stored.size:
            raise CorruptionError(
                f"{self._name(stored)!r} has {len(data)} bytes instead of {stored.size}"
            )
        return data

    def read_verified(self, stored: StoredSegment, table_id: int | None) -> bytes:
        """Like `read`, with every byte checked. An archived segment is fetched and made whole."""
        if stored.url:
            return self.fetcher.download(self._read_stub(stored, table_id))
        data = self.read(stored, table_id)
        self._parse(stored, data).verify()
        return data

    def _read_stub(self, stored: StoredSegment, table_id: int | None) -> Stub:
        return Stub(self.read(stored, table_id), self._name(stored), stored.url, stored.object_size)

    def _map(self, stored: StoredSegment, table_id: int | None) -> "Buffer":
        if len(_mapped) >= CROWDED_MAPPINGS:
            self.make_room(table_id)
        if len(_mapped) >= MAX_MAPPINGS:
            raise LimitError(
                f"this process has {MAX_MAPPINGS:,} segment files open, which is the limit; "
                f"use fewer partitions, or let go of results that are no longer needed"
            )
        data = self._directory.map(names.segment_file(stored.id), stored.size)
        if data is None:
            raise self._missing(stored, table_id)
        return data

    def _parse(self, stored: StoredSegment, data: "Buffer") -> native.Segment:
        segment = native.Segment(data, self._name(stored))
        if segment.rows != stored.rows:
            raise CorruptionError(
                f"{self._name(stored)!r} has {segment.rows} rows instead of {stored.rows}"
            )
        return segment

    def _missing(self, stored: StoredSegment, table_id: int | None) -> Exception:
        if table_id is not None and self._was_retired(table_id, stored.id):
            return VersionExpiredError(
                f"{self._name(stored)!r} is gone, so the version being read is no longer kept; "
                f"run the query again"
            )
        return CorruptionError(f"{self._name(stored)!r} is missing")

    def _name(self, stored: StoredSegment) -> str:
        if stored.in_file:
            return self._directory.path(names.segment_file(stored.id))
        return f"{self._directory.path(names.CATALOG)}, segment {stored.id}"
