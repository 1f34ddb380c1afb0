"""Reading a table that has archived segments: plan the pages, fetch them, run the kernels."""

from pystore.query.tiered.scan import SegmentStream, TieredScan, stream
from pystore.query.tiered.source import AnySource, TieredSource, metered, source_of, source_over

__all__ = [
    "AnySource",
    "SegmentStream",
    "TieredScan",
    "TieredSource",
    "metered",
    "source_of",
    "source_over",
    "stream",
]
