"""A file system that fails on demand."""

import errno
import os
import sqlite3

import pystore as ps
from pystore.catalog import Catalog
from pystore.settings import Settings
from pystore.storage import System

FAILING_CALLS = [
    *("open", "size", "read", "write", "map", "sync", "sync_directory", "try_lock", "list"),
    *("make_directory", "rename", "remove"),
]


class FaultySystem(System):
    """Logs each call, and fails the one numbered `fail_at`."""

    def __init__(self):
        self.calls = []
        self.fail_at = None
        self.failed = False

    def arm(self, number):
        self.calls, self.fail_at, self.failed = [], number, False

    def is_due(self, call, subject):
        self.calls.append((call, str(getattr(subject, "name", subject))))
        due = len(self.calls) - 1 == self.fail_at
        self.failed |= due
        return due

    def connect(self, uri, timeout):
        system = self

        class Connection(sqlite3.Connection):
            def execute(self, sql, *arguments):
                if system.is_due("execute", sql):
                    raise sqlite_error(sqlite3.SQLITE_IOERR)
                return super().execute(sql, *arguments)

        return sqlite3.connect(
            uri,
            timeout,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
            factory=Connection,
        )


def _failing(call):
    def method(self, subject, *arguments):
        if self.is_due(call, subject):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return getattr(System, call)(self, subject, *arguments)

    return method


for _call in FAILING_CALLS:
    setattr(FaultySystem, _call, _failing(_call))


def sqlite_error(code):
    error = sqlite3.OperationalError("disk I/O error")
    error.sqlite_errorcode = code
    return error


def open_on(system, path, read_only=False):
    return ps.Database(Catalog(path, Settings.of(), read_only=read_only, system=system))
