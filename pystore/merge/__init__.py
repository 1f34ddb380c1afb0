"""The k-way merger, and sorted runs for it to read."""

from pystore.merge.merger import cut, merge_sorted
from pystore.merge.runs import Run, merge_runs, spill

__all__ = ["Run", "cut", "merge_runs", "merge_sorted", "spill"]
