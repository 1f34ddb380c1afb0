"""Versions, commits and pins."""

from pystore.catalog.catalog import Catalog
from pystore.catalog.commit import Change, Commit, Label
from pystore.catalog.snapshot import Snapshot
from pystore.catalog.state import SegmentEntry, TableState

__all__ = ["Catalog", "Change", "Commit", "Label", "SegmentEntry", "Snapshot", "TableState"]
