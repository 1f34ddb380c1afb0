"""Fetching pages in few requests, many at a time, through a bounded cache, and counting them."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar
from weakref import WeakSet

import numpy as np

from pystore import native
from pystore.archive.layout import Pages, Stub
from pystore.archive.stores import Stores
from pystore.errors import LimitError

# A request costs about as much as this many bytes, so a smaller gap is fetched rather than skipped.
REQUEST_BYTES = 16 * 1024
_LARGEST_REQUEST = 8 * 2**20
_REQUESTS_AT_ONCE = 16
_LARGEST_WINDOW = 64 * 2**20
_LARGEST_CACHE = 256 * 2**20
_ENTRY_OVERHEAD = 200  # bytes of Python objects for each cached page

_T = TypeVar("_T")
_R = TypeVar("_R")

_guard = threading.Lock()  # of every meter and cache
_fetchers: WeakSet["Fetcher"] = WeakSet()


class Bill(NamedTuple):
    bytes: int = 0
    requests: int = 0


class Meter:
    """What one read has fetched, and how many bytes it may."""

    __slots__ = ("bytes", "limit", "requests")

    def __init__(self, limit: int | None = None) -> None:
        self.limit = limit
        self.bytes = self.requests = 0

    def check(self, more: int) -> None:
        """Raises if that many more bytes would pass the limit."""
        if self.limit is not None and self.bytes + more > self.limit:
            raise LimitError(
                f"the query needs at least {self.bytes + more:,} bytes from the archive, and "
                f"max_archive_bytes is {self.limit:,}; narrow it, raise that, or use tier='local'"
            )

    def charge(self, bill: Bill) -> None:
        with _guard:
            self.check(bill.bytes)
            self.bytes += bill.bytes
            self.requests += bill.requests


class Wanted(NamedTuple):
    stub: Stub
    pages: Pages


class _Request(NamedTuple):
    stub: Stub
    start: int
    stop: int


class Fetcher:
    """One handle's archive. Its cache holds pages as they are stored, and so compressed."""

    def __init__(self, stores: Stores, memory_limit: int) -> None:
        self.stores = stores
        self.window = min(memory_limit // 16, _LARGEST_WINDOW)  # bytes that a read holds at a time
        self._capacity = min(memory_limit // 8, _LARGEST_CACHE)
        self.forget()
        _fetchers.add(self)

    def forget(self) -> None:
        """Empties the cache."""
        self._cache: OrderedDict[tuple[str, int], bytes] = OrderedDict()
        self._held = 0

    def open(self, stub: Stub, meter: Meter) -> native.Segment:
        """A segment that fetches, one by one, the pages that it was not supplied with."""
        return stub.open(partial(self.page, stub, meter))

    def page(self, stub: Stub, meter: Meter, page: int) -> bytes:
        return stub.expand(page, self.fetch([Wanted(stub, np.array([page]))], meter)[0][page])

    def estimate(self, wanted: Sequence[Wanted]) -> Bill:
        """What `fetch` would charge now."""
        return self._bill(self._plan(wanted)[1])

    def fetch(self, wanted: Sequence[Wanted], meter: Meter) -> list[dict[int, bytes]]:
        """For each segment, those of its pages that are in its object, as they are stored."""
        found, requests = self._plan(wanted)
        meter.charge(self._bill(requests))
        arrived: dict[tuple[str, int], bytes] = {}
        for (stub, start, stop), data in zip(requests, self._send(requests), strict=True):
            offsets, everything = stub.places["offset"], np.arange(len(stub.places))
            for page in stub.remote(everything[(start <= offsets) & (offsets < stop)]).tolist():
                arrived[stub.url, page] = stub.cut(page, data, start)
        self._remember(arrived)
        return [
            {page: stored or arrived[stub.url, page] for page, stored in pages.items()}
            for (stub, _), pages in zip(wanted, found, strict=True)
        ]

    def download(self, stub: Stub) -> bytes:
        """The whole segment, from what the store holds now, with every byte checked."""
        size = stub.object_size
        starts = range(0, size, _LARGEST_REQUEST)
        self.stores.open(stub.url, size)  # which finds even an empty object missing
        requests = [_Request(stub, at, min(at + _LARGEST_REQUEST, size)) for at in starts]
        return stub.unpack(b"".join(self._send(requests)))

    def _plan(self, wanted: Sequence[Wanted]) -> tuple[list[dict[int, bytes]], list[_Request]]:
        """The pages, empty unless they are cached, and the requests for the empty ones."""
        found, requests = [], []
        for stub, pages in wanted:
            remote = stub.remote(pages).tolist()
            with _guard:
                found.append({page: self._recall((stub.url, page)) for page in remote})
            requests += _coalesce(stub, [page for page, data in found[-1].items() if not data])
        return found, requests

    def _bill(self, requests: Sequence[_Request]) -> Bill:
        opened = sum(map(self.stores.needs_opening, {request.stub.url for request in requests}))
        return Bill(sum(stop - start for _, start, stop in requests), len(requests) + opened)

    def _send(self, requests: Sequence[_Request]) -> list[bytes]:
        """An object in a directory takes a descriptor, so only so many are open at once."""
        by_object: dict[Stub, list[_Request]] = {}
        for request in requests:
            by_object.setdefault(request.stub, []).append(request)
        stubs = list(by_object)
        answers: dict[_Request, bytes] = {}
        for first in range(0, len(stubs), _REQUESTS_AT_ONCE):
            some = stubs[first : first + _REQUESTS_AT_ONCE]
            answers |= self._send_to({stub: by_object[stub] for stub in some})
        return [answers[request] for request in requests]

    def _send_to(self, objects: dict[Stub, list[_Request]]) -> dict[_Request, bytes]:
        stores = self.stores
        opened = _in_parallel(lambda stub: stores.open(stub.url, stub.object_size), list(objects))
        files = dict(zip(objects, opened, strict=True))

        def read(request: _Request) -> bytes:
            stub, start, stop = request
            return stores.read(stub.url, files[stub], start, stop - start)

        requests = [request for each in objects.values() for request in each]
        return dict(zip(requests, _in_parallel(read, requests), strict=True))

    def _recall(self, key: tuple[str, int]) -> bytes:
        if key not in self._cache:
            return b""
        self._cache.move_to_end(key)
        return self._cache[key]

    def _remember(self, pages: dict[tuple[str, int], bytes]) -> None:
        with _guard:
            for key, stored in pages.items():
                if key not in self._cache:
                    self._cache[key] = stored
                    self._held += len(stored) + _ENTRY_OVERHEAD
            while self._held > self._capacity and self._cache:
                self._held -= len(self._cache.popitem(last=False)[1]) + _ENTRY_OVERHEAD


def _coalesce(stub: Stub, pages: list[int]) -> list[_Request]:
    """The pages are in the order of the object."""
    requests: list[_Request] = []
    for offset, size, *_ in stub.places[pages].tolist():
        last = requests[-1] if requests else None
        if last and offset - last.stop <= REQUEST_BYTES and offset - last.start < _LARGEST_REQUEST:
            requests[-1] = _Request(stub, last.start, offset + size)
        else:
            requests.append(_Request(stub, offset, offset + size))
    return requests


def _in_parallel(work: Callable[[_T], _R], items: Sequence[_T]) -> list[_R]:
    """After a failure no more work starts, so a dead store costs one timeout however much is left.

    The threads last for this call only, so a fork has none to lose.
    """
    if len(items) <= 1:
        return [work(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    failures: list[Exception] = []

    def attempt(item: _T) -> _R:
        if failures:
            raise failures[0]
        try:
            return work(item)
        except Exception as error:
            failures.append(error)
            raise

    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "pystore-archive")
    try:
        return list(pool.map(attempt, items))
    finally:
        pool.shutdown(cancel_futures=True)
        failures.clear()


def _start_afresh() -> None:
    """Another thread of the parent may have been changing a cache."""
    global _guard
    if _guard.locked():
        _guard = threading.Lock()
        for fetcher in _fetchers:
            fetcher.forget()


os.register_at_fork(after_in_child=_start_afresh)
