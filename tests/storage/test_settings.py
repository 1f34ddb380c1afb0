import os

import pytest

import pystore as ps
from pystore import settings
from pystore.settings import Settings


@pytest.mark.parametrize(
    ("given", "size"),
    [("2GB", 2 * 10**9), ("1.5 GiB", 3 * 2**29), ("64mb", 64 * 10**6), (2**24, 2**24)],
)
def test_memory_limit_is_bytes_or_text(given, size):
    assert Settings.of(memory_limit=given).memory_limit == size


@pytest.mark.parametrize(
    "options",
    [
        *({"threads": value} for value in (0, -1, 1.5, "2", True, 10**6)),
        *({"memory_limit": value} for value in ("lots", "-1GB", "", 100, 2.5e9, True)),
        *({"lock_timeout": value} for value in (-1, float("nan"), None, "5")),
        {"storage_options": "key=1"},
    ],
)
def test_bad_settings_are_named_and_create_nothing(tmp_path, options):
    with pytest.raises(ps.Error, match=next(iter(options))):
        ps.open(tmp_path / "db", **options)
    assert not os.listdir(tmp_path)


def test_defaults_respect_container_limits(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("400000000\n")
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    monkeypatch.setattr(settings, "_CGROUPS", tmp_path)
    monkeypatch.setattr(settings, "_cgroup_limits", settings._cgroup_limits.__wrapped__)
    assert Settings.of() == Settings(threads=1, memory_limit=100_000_000)


def test_credentials_stay_out_of_the_repr():
    assert "hunter2" not in repr(Settings.of(storage_options={"secret_key": "hunter2"}))
