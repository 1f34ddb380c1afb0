"""Builds the one extension module. Everything else about the package is in pyproject.toml."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path("kernels").rglob(pattern))


kernels = Extension(
    "pystore.native._kernels",
    sources=files("*.pyx", "*.c"),
    depends=files("*.h"),
    include_dirs=["kernels"],
    # Fused multiply-adds would round differently from one CPU to the next.
    extra_compile_args=["-O3", "-ffp-contract=off", "-fno-strict-aliasing", "-fvisibility=hidden"],
)

setup(ext_modules=cythonize([kernels], build_dir="build", include_path=["kernels/bindings"]))
