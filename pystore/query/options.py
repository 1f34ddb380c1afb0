"""The options that every read takes."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

from pystore.archive import Meter
from pystore.errors import QueryError

_CHOICES = {"materialize": ("auto", "early", "late"), "tier": ("all", "local", "archive")}


class ReadOptions(NamedTuple):
    version: int | None = None
    materialize: str = "auto"
    tier: str = "all"
    max_archive_bytes: int | None = None
    meter: Meter | None = None  # no option: what all the scans of one read fetch from the archive


DEFAULT_OPTIONS = ReadOptions()
_NAMES = ReadOptions._fields[:-1]


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    if not given:
        return ReadOptions(meter=Meter())
    checked: dict[str, Any] = {}
    for name, value in given.items():
        if name not in _NAMES:
            known = ", ".join(_NAMES)
            raise QueryError(f"there is no read option {name!r}; the options are {known}")
        if name in _CHOICES and not (isinstance(value, str) and value in _CHOICES[name]):
            choices = ", ".join(map(repr, _CHOICES[name]))
            raise QueryError(f"{name} must be one of {choices}, not {value!r}")
        checked[name] = value if name in _CHOICES else optional_count(name, value)
    return ReadOptions(**checked, meter=Meter(checked.get("max_archive_bytes")))


def optional_count(name: str, value: object) -> int | None:
    if value is None:
        return None
    if not isinstance(value, Integral) or isinstance(value, bool) or not 0 <= int(value) < 1 << 62:
        raise QueryError(f"{name} must be a whole number, zero or more, not {value!r}")
    return int(value)
