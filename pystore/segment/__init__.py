"""Writing segments, and opening them again."""

from pystore.segment.cache import OpenSegment, SegmentCache
from pystore.segment.stored import ARCHIVE, LOCAL, StoredSegment
from pystore.segment.writer import NewSegment, SegmentWriter

__all__ = [
    "ARCHIVE",
    "LOCAL",
    "NewSegment",
    "OpenSegment",
    "SegmentCache",
    "SegmentWriter",
    "StoredSegment",
]
