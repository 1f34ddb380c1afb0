"""Vortex files, queried through Polars, which pushes columns and filters into them."""

import polars as pl
import vortex

from bench.stores.polars_store import PolarsStore
from bench.stores.store import Rows


class VortexStore(PolarsStore):
    version = vortex.__version__

    def open(self) -> None:
        vortex.set_worker_threads(self.threads)
        super().open()

    def read(self, table: str) -> pl.LazyFrame:
        file = vortex.open(str(self.folder / f"{table}.data"), memory_map=True)
        frame: pl.LazyFrame = file.to_polars()
        return frame

    def load(self, table: str, rows: Rows) -> None:
        vortex.io.write(rows, str(self.folder / f"{table}.data"))


STORE = VortexStore
