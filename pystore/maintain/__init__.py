"""Keeping a database in shape: compaction, vacuum, purge, backup and checks."""

from pystore.maintain.archiving import archive, count_due, with_rule
from pystore.maintain.backup import back_up
from pystore.maintain.compaction import compact
from pystore.maintain.info import ColumnInfo, TableInfo, describe
from pystore.maintain.objects import adopt_objects, release_objects
from pystore.maintain.purge import purge
from pystore.maintain.upkeep import Upkeep
from pystore.maintain.vacuum import vacuum_dropped, vacuum_now
from pystore.maintain.verify import find_problems

__all__ = [
    "ColumnInfo",
    "TableInfo",
    "Upkeep",
    "adopt_objects",
    "archive",
    "back_up",
    "compact",
    "count_due",
    "describe",
    "find_problems",
    "purge",
    "release_objects",
    "vacuum_dropped",
    "vacuum_now",
    "with_rule",
]
