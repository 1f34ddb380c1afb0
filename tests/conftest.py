import pytest
from hypothesis import HealthCheck, settings

import pystore as ps
from pystore import native

# Seeded, so that a failure repeats. `--hypothesis-profile=thorough` searches for longer.
settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000)
settings.load_profile("quick")


@pytest.fixture
def db(tmp_path):
    """An empty database in `tmp_path / "db"`."""
    with ps.open(tmp_path / "db") as database:
        yield database


def pytest_generate_tests(metafunc):
    if "back_end" in metafunc.fixturenames:
        metafunc.parametrize("back_end", native.available_back_ends(), indirect=True)


@pytest.fixture
def back_end(request):
    """Runs the test once on each SIMD back end that this CPU has."""
    before = native.active_back_end()
    native.use_back_end(request.param)
    yield request.param
    native.use_back_end(before)
