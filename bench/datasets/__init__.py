"""Seeded inputs, generated once and then read from Parquet."""

from bench.datasets.dataset import Dataset
from bench.datasets.orders import orders
from bench.datasets.ssb import ssb_flat
from bench.datasets.tpch import TPCH_TABLES, tpch

__all__ = ["TPCH_TABLES", "Dataset", "orders", "ssb_flat", "tpch"]
