"""Tables as sources for other libraries, which are imported only here and only when asked for."""

from typing import TYPE_CHECKING, Any

from pystore.catalog import Catalog
from pystore.query.foreign import ForeignRead
from pystore.settings import Settings

if TYPE_CHECKING:
    import polars as pl
    import pyarrow.dataset as ds


def to_dataset(
    catalog: Catalog, settings: Settings, table: str, *, table_id: int | None = None, **options: Any
) -> "ds.Dataset":
    """The table at its present version, for DuckDB and Arrow."""
    from pystore.query.dataset import TableDataset

    return TableDataset(ForeignRead(catalog, settings, table, table_id, options))


def to_lazy(
    catalog: Catalog, settings: Settings, table: str, *, table_id: int | None = None, **options: Any
) -> "pl.LazyFrame":
    """The table at its present version, for Polars."""
    from pystore.query.lazy import lazy_frame

    return lazy_frame(ForeignRead(catalog, settings, table, table_id, options))
