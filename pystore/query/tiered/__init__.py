"""Reading a table that has archived segments: plan the pages, fetch them, run the kernels."""

from pystore.query.tiered.scan import TieredScan, read_segment
from pystore.query.tiered.source import AnySource, TieredSource, metered, source_of, source_over

__all__ = [
    "AnySource",
    "TieredScan",
    "TieredSource",
    "metered",
    "read_segment",
    "source_of",
    "source_over",
]
