"""What every store can do."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from bench.datasets import Dataset

Rows: TypeAlias = pa.Table | pa.RecordBatchReader


class Store(ABC):
    """The tables of one dataset, in one folder."""

    version: str  # a store loaded by another version is loaded again

    def __init__(self, folder: Path, dataset: Dataset, threads: int, *, writable: bool) -> None:
        self.folder = folder
        self.dataset = dataset
        self.threads = threads
        self.writable = writable
        self.open()

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def load(self, table: str, rows: Rows) -> None:
        """Creates the table with these rows, on disk and ready to query."""

    def settle(self, table: str) -> None:  # noqa: B027
        """Finishes the background work that a load leaves, so that it disturbs no timing."""

    def translate(self, sql: str) -> str:
        """DuckDB's SQL in this store's dialect. It is not timed."""
        return sql

    @abstractmethod
    def sql(self, text: str) -> pa.Table:
        """Runs translated SQL."""

    @abstractmethod
    def close(self) -> None: ...
