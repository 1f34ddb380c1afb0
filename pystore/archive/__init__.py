"""Segments whose pages are in an object store: their layout, and fetching them."""

from pystore.archive.fetcher import REQUEST_BYTES, Bill, Fetcher, Meter, Wanted
from pystore.archive.layout import Pages, Stub, pack
from pystore.archive.stores import RefusedError, Stores, parse_location

__all__ = [
    "REQUEST_BYTES",
    "Bill",
    "Fetcher",
    "Meter",
    "Pages",
    "RefusedError",
    "Stores",
    "Stub",
    "Wanted",
    "pack",
    "parse_location",
]
