"""pystore and its peers behind one interface, each used the way it works best."""

from importlib import import_module

from bench.stores.store import Store

PEERS = ("duckdb", "polars", "chdb", "lance", "vortex")
FILE_PEERS = ("duckdb", "chdb", "lance", "vortex")

__all__ = ["FILE_PEERS", "PEERS", "Store", "store_class"]


def store_class(name: str) -> type[Store]:
    """Imports only the library that is asked for. Raises ImportError if it is not installed."""
    found: type[Store] = import_module(f"bench.stores.{name}_store").STORE
    return found
