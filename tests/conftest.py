import os

import pytest
from hypothesis import HealthCheck, settings

import ragged as rg
from ragged import _core
from tests.strategies import NUMBERS, UNCOMPUTABLE

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("RAGGED_TEST_EXAMPLES", "40")),
    # The fixtures choose a back end, which is the same for every example.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def as_tensor(operand):
    return rg.tensor(operand) if isinstance(operand, list) else operand


@pytest.fixture(params=_core.simd_levels())
def simd(request):
    before = _core.simd_level()
    _core.set_simd_level(request.param)
    yield request.param
    _core.set_simd_level(before)


@pytest.fixture(params=_core.simd_levels())
def put(request):
    """Runs a test once on each kind of kernel. It moves an operand to where those run."""
    before = _core.simd_level()
    _core.set_simd_level(request.param)
    yield as_tensor
    _core.set_simd_level(before)


@pytest.fixture
def on_each():
    """As `put`, but once per back end: for tests to which the instruction set is nothing."""
    return as_tensor


@pytest.fixture
def threads():
    before = _core.thread_count()
    yield _core.set_thread_count
    _core.set_thread_count(before)


@pytest.fixture
def movable(put):
    """The dtypes that the back end under test can move."""
    return NUMBERS + UNCOMPUTABLE
