"""Leases: how a handle shows the others that it is alive, and which versions it is reading.

A lease is a file that stays locked while its handle is open. It is an array of 64-bit slots: the
process id, whether the handle has written segment files, and then one slot for each pin.
"""

import itertools
import os
import struct
import threading
from contextlib import suppress
from io import FileIO
from typing import NamedTuple
from weakref import WeakSet

from pystore.errors import StorageError
from pystore.storage import names
from pystore.storage.directory import Directory

_SLOT = struct.Struct("<q")
_PROCESS_SLOT, _WROTE_FILES_SLOT, _FIRST_PIN_SLOT = range(3)

# One lock for all leases, and re-entrant, since the garbage collector may drop a pin at any time.
_guard = threading.RLock()
_leases: WeakSet["Lease"] = WeakSet()
_successors: dict["Lease", tuple[str, FileIO]] = {}


class Holder(NamedTuple):
    """The handle behind a lease file."""

    token: str
    alive: bool
    process: int
    wrote_files: bool
    pins: frozenset[int]  # a negative pin stands for that version and all later ones


class Lease:
    """This handle's lease. Its file is made when first needed."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._token = ""
        self._file: FileIO | None = None
        self._closed = False
        self._pins: dict[int, int] = {}
        self._free_slots: list[int] = []
        self._new_slots = itertools.count(_FIRST_PIN_SLOT)
        self._segment_numbers = itertools.count()
        self.uncommitted: set[str] = set()  # segments whose files no commit is known to name
        with _guard:
            _leases.add(self)

    def new_segment_id(self, *, in_file: bool) -> str:
        with _guard:
            try:
                self._write(_WROTE_FILES_SLOT, 1) if in_file else self._open()
            except OSError as error:
                raise self._directory.failure("write", names.LEASES, error) from error
            segment = names.segment_id(self._token, next(self._segment_numbers))
            if in_file:
                self.uncommitted.add(segment)
            return segment

    def take_slot(self) -> int:
        with _guard:
            return self._free_slots.pop() if self._free_slots else next(self._new_slots)

    def set_pin(self, slot: int, version: int) -> None:
        """Reading must work on a full or read-only disk too, so a pin that fails is done without.

        A read whose files are then collected raises `VersionExpiredError`; it is never wrong.
        """
        with _guard:
            self._pins[slot] = version
            try:  # noqa: SIM105 (every query comes through here, and `suppress` is slow)
                self._write(slot, version)
            except OSError:
                pass

    def free_slot(self, slot: int) -> None:
        with _guard:
            if self._file is not None:
                self.set_pin(slot, 0)
            self._pins.pop(slot, None)
            self._free_slots.append(slot)

    def close(self) -> None:
        """A lease with uncommitted files stays behind, so that the next vacuum looks for them."""
        with _guard:
            file, self._file, self._closed = self._file, None, True
            if file is not None:
                with file, suppress(StorageError):
                    if not self.uncommitted:
                        self._directory.remove(names.lease_file(self._token))

    def _write(self, slot: int, value: int) -> None:
        file, data, offset = self._file or self._open(), [_SLOT.pack(value)], slot * _SLOT.size
        if self._directory.system.write(file, data, offset) < _SLOT.size:
            self._directory.write_all(file, data, offset)

    def _open(self) -> FileIO:
        if self._closed:
            raise StorageError(f"the database {self._directory.root!r} is closed")
        if self._file is None:
            with suppress(StorageError):
                survey_leases(self._directory)  # or readers that are killed would pile them up
            self._token, self._file = self._create_file()
        return self._file

    def _create_file(self) -> tuple[str, FileIO]:
        system = self._directory.system
        while True:
            token = names.new_token()
            path = self._directory.path(names.lease_file(token))
            file = system.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
            try:
                # Until it is locked, a survey may take the file for a dead one and remove it.
                if system.try_lock(file) and system.exists(path):
                    for slot, value in {_PROCESS_SLOT: os.getpid(), **self._pins}.items():
                        self._directory.write_all(file, [_SLOT.pack(value)], slot * _SLOT.size)
                    return token, file
            except BaseException:
                file.close()
                raise
            file.close()

    def _continue_in_child(self, successor: tuple[str, FileIO] | None) -> None:
        if self._file is not None:
            self._file.close()
        self._token, self._file = successor or ("", None)
        self.uncommitted = set()
        if successor:
            with suppress(OSError):
                self._write(_PROCESS_SLOT, os.getpid())


class Pin:
    """Keeps a version from being collected, for as long as this object is referenced."""

    __slots__ = ("_lease", "_slot")

    def __init__(self, lease: Lease, version: int) -> None:
        self._lease = lease
        self._slot = lease.take_slot()
        lease.set_pin(self._slot, version)

    def move(self, version: int) -> None:
        self._lease.set_pin(self._slot, version)

    def __del__(self) -> None:
        if hasattr(self, "_slot"):  # unless Ctrl-C stopped __init__
            self._lease.free_slot(self._slot)


def survey_leases(directory: Directory) -> list[Holder]:
    """Every lease but the dead ones that can have left nothing behind, which are removed."""
    holders = []
    for token in filter(names.is_token, directory.list(names.LEASES)):
        name = names.lease_file(token)
        with (
            directory.attempting("read", name),
            suppress(FileNotFoundError),
            directory.system.open(directory.path(name), os.O_RDONLY) as file,
        ):
            alive = not directory.system.try_lock(file)
            # A slot that is being moved may be torn in one reading, but not in both.
            first, second = _read_slots(directory, file), _read_slots(directory, file)
            pins = frozenset(first[_FIRST_PIN_SLOT:] + second[_FIRST_PIN_SLOT:]) - {0}
            wrote_files = bool(second[_WROTE_FILES_SLOT])
            if alive or wrote_files:
                holders.append(Holder(token, alive, second[_PROCESS_SLOT], wrote_files, pins))
            else:
                directory.remove(name)
    return holders


def _read_slots(directory: Directory, file: FileIO) -> list[int]:
    data = directory.read_all(file).ljust(_FIRST_PIN_SLOT * _SLOT.size, b"\0")
    return [value for (value,) in _SLOT.iter_unpack(data[: len(data) // _SLOT.size * _SLOT.size])]


def _prepare_successors() -> None:
    """The child's pins are in place before it exists, so the parent may drop its own at once."""
    _guard.acquire()
    for lease in _leases:
        if lease._pins and not lease._closed:
            with suppress(OSError):
                _successors[lease] = lease._create_file()


def _leave_successors() -> None:
    while _successors:
        _, (_, file) = _successors.popitem()
        file.close()
    _guard.release()


def _adopt_successors() -> None:
    for lease in _leases:
        lease._continue_in_child(_successors.pop(lease, None))
    _guard.release()


os.register_at_fork(
    before=_prepare_successors, after_in_parent=_leave_successors, after_in_child=_adopt_successors
)
