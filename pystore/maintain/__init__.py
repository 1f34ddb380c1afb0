"""Keeping a database in shape: compaction, vacuum, purge, backup and checks."""

from pystore.maintain.backup import back_up
from pystore.maintain.compaction import compact
from pystore.maintain.info import ColumnInfo, TableInfo, describe
from pystore.maintain.purge import purge
from pystore.maintain.upkeep import Upkeep
from pystore.maintain.vacuum import vacuum_dropped, vacuum_now
from pystore.maintain.verify import find_problems

__all__ = [
    "ColumnInfo",
    "TableInfo",
    "Upkeep",
    "back_up",
    "compact",
    "describe",
    "find_problems",
    "purge",
    "vacuum_dropped",
    "vacuum_now",
]
