"""What a handle may use: threads, memory and time."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from pystore.errors import Error, LimitError

MIN_MEMORY_LIMIT = 1_000_000
MAX_THREADS = 1024

_SIZE = re.compile(r"\s*(\d{1,20}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Settings:
    threads: int
    memory_limit: int
    lock_timeout: float = 60.0
    # Kept out of the repr, since it holds credentials.
    storage_options: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)

    @property
    def segment_size(self) -> int:
        """The most that the rows of one segment should take in memory."""
        return min(self.memory_limit // 10, 512 * 2**20)

    @staticmethod
    def of(
        threads: int | None = None,
        memory_limit: int | str | None = None,
        lock_timeout: float = 60.0,
        storage_options: Mapping[str, Any] | None = None,
    ) -> "Settings":
        """Checks the arguments of `open`, and fills in the defaults."""
        if threads is None:
            threads = usable_cores()
        if not _is_a(threads, Integral) or not 1 <= threads <= MAX_THREADS:
            raise Error(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
        if not _is_a(lock_timeout, Real) or not lock_timeout >= 0:
            raise Error(f"lock_timeout must be zero or more seconds, not {lock_timeout!r}")
        if storage_options is not None and not _is_a(storage_options, Mapping):
            raise Error(f"storage_options must be a dict, not {type(storage_options).__name__}")
        memory = usable_memory() // 4 if memory_limit is None else _parse_size(memory_limit)
        return Settings(int(threads), memory, float(lock_timeout), dict(storage_options or {}))


def usable_cores() -> int:
    """The cores that affinity and container quotas leave to this process."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    quotas = [*_cgroup_limits("cpu.max")]
    quotas += [
        quota + period
        for quota in _cgroup_limits("cpu/cpu.cfs_quota_us")
        for period in _cgroup_limits("cpu/cpu.cfs_period_us")
    ]
    return min([cores, MAX_THREADS, *(-(-quota // period) for quota, period in quotas)])


def usable_memory() -> int:
    """The machine's memory, or the container's limit if that is lower."""
    limits = [*_cgroup_limits("memory.max"), *_cgroup_limits("memory/memory.limit_in_bytes")]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(limit for (limit,) in limits)])


@cache
def _cgroup_limits(name: str) -> list[list[int]]:
    """The numbers in each file of this name that sets a limit, from our group up to the root."""
    own = re.search(r"^0::/(.+)$", _read_if_present("/proc/self/cgroup"), re.MULTILINE)
    parts = own[1].split("/") if own else []
    paths = ["/".join([str(_CGROUPS), *parts[:depth], name]) for depth in range(len(parts) + 1)]
    found = [_read_if_present(path).split() for path in paths]
    return [[int(word) for word in words] for words in found if words and words[0].isdigit()]


def _read_if_present(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _parse_size(size: int | str) -> int:
    if _is_a(size, Integral):
        count = int(size)
    elif isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        count = int(float(number) * (1024 if binary else 1000) ** power)
    else:
        raise Error(f"memory_limit must be a number of bytes or text such as '2GB', not {size!r}")
    if count < MIN_MEMORY_LIMIT:
        raise LimitError(f"memory_limit must be at least 1MB, not {size!r}")
    return min(count, 2**60)


def _is_a(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
