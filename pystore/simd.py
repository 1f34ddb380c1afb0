"""The instruction set that the kernels use."""

import os

from pystore import native
from pystore.errors import Error


def available() -> list[str]:
    """The back ends that this CPU can run, best first."""
    return native.available_back_ends()


def active() -> str:
    """The back end in use: the best one, unless `PYSTORE_SIMD` names another."""
    return native.active_back_end()


if _forced := os.environ.get("PYSTORE_SIMD"):
    if _forced not in available():
        raise Error(f"PYSTORE_SIMD is {_forced!r}, but this CPU runs only {', '.join(available())}")
    native.use_back_end(_forced)
