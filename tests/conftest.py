import ctypes
import importlib
import os
import shutil
import warnings
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import ragged as rg
from ragged import _core
from tests.support import emulator
from tests.support.strategies import NUMBERS, UNCOMPUTABLE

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

# A test gets a marker for what its fixtures need, so that `-m` can pick it whatever its name.
MARKERS = {
    "torch": ["torch"],
    "models": ["transformers"],
    "cuda": ["cupy", "toolchain", "gpu"],
    "interop": ["optional"],
    "paddle": ["real_paddle"],
    "heavy": ["heavy"],
    "narrower": [],  # on an instruction set other than the widest
}
# The only reasons for which CI may leave a test out.
ELSEWHERE = ("needs a GPU and --gpu", "needs Windows", "needs root")


def pytest_addoption(parser):
    parser.addoption(
        "--gpu", action="store_true", help="also run on a real GPU; fail if there is none"
    )
    parser.addoption(
        "--emulate",
        action="store_true",
        help="also compile the CUDA kernels and run them on the CPU",
    )

    parser.addoption(
        "--torch",
        action="store_true",
        help="also test torch values, and the examples that need torch",
    )
    parser.addoption(
        "--interop", action="store_true", help="fail, not skip, without the interop extra"
    )
    parser.addoption("--heavy", action="store_true", help="also test huge inputs, and for leaks")
    parser.addoption("--paddle", action="store_true", help="also test against the real Paddle")
    parser.addoption("--ran", metavar="FILE", help="add a line to it for each test that runs")


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if config.getoption("gpu") and config.getoption("emulate"):
        raise pytest.UsageError("--gpu and --emulate cannot share a process")
    if config.getoption("emulate"):
        emulator.install()
    if config.getoption("gpu"):
        try:
            rg.tensor([[0]]).to("cupy")
        except rg.BackendError as error:
            raise pytest.UsageError(f"--gpu: {error}") from None


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the markers
def pytest_collection_modifyitems(items):
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        targets = {given.get(fixture) for fixture in ("put", "on_each", "anywhere", "on_torch")}
        found = {name for name, fixtures in MARKERS.items() if {*fixtures} & {*item.fixturenames}}
        found |= {"cuda"} & targets
        found |= {"torch"} if targets & {"torch", "plain torch"} else set()
        found |= {"narrower"} if targets & set(_core.simd_levels()[1:]) else set()
        for name in found:
            item.add_marker(name)


@pytest.fixture(autouse=True)
def needs_what_it_is_marked_with(request):
    """For a test that is marked by hand, because only some of its cases need a library."""
    for marker in request.node.iter_markers():
        if marker.name in ("torch", "models", "paddle"):
            request.getfixturevalue(MARKERS[marker.name][0])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Notes each test that runs, or that needs another kind of machine."""
    report = yield
    has_run = report.when == "call" and not report.skipped
    is_for_others = report.skipped and report.longrepr[2].removeprefix("Skipped: ") in ELSEWHERE
    if item.config.getoption("ran") and (has_run or is_for_others):
        with open(item.config.getoption("ran"), "a", encoding="utf-8") as file:
            file.write(item.nodeid + "\n")
    return report


def pytest_terminal_summary(terminalreporter):
    """A line for each reason to skip. `-rs` gives one for each test."""
    skips = terminalreporter.stats.get("skipped", [])
    for reason, count in Counter(skip.longrepr[2] for skip in skips).most_common():
        terminalreporter.line(f"{count:5} skipped: {reason.removeprefix('Skipped: ')}")


def has_cuda(config):
    return config.getoption("gpu") or config.getoption("emulate")


def pytest_generate_tests(metafunc):
    cuda = ["cuda"] if has_cuda(metafunc.config) else []
    for fixture, targets in [("put", _core.simd_levels()), ("on_each", _core.simd_levels()[:1])]:
        if fixture in metafunc.fixturenames:
            metafunc.parametrize(fixture, targets + cuda, indirect=True)
    if "anywhere" in metafunc.fixturenames:
        metafunc.parametrize("anywhere", ["numpy", "torch", "plain torch", *cuda], indirect=True)


def as_tensor(operand):
    return rg.tensor(operand) if isinstance(operand, list) else operand


def to_gpu(operand):
    """A copy with the same strides, where a GPU can have those."""
    import cupy

    operand = as_tensor(operand)
    if isinstance(operand, rg.RaggedTensor):
        return operand.with_values(to_gpu(operand.values))
    if operand.size == 0 or not operand.flags.aligned:
        return cupy.asarray(operand.copy())
    low, high = np.lib.array_utils.byte_bounds(operand)
    memory = cupy.asarray(np.frombuffer(ctypes.string_at(low, high - low), np.uint8))
    start = memory.data + (operand.ctypes.data - low)
    return cupy.ndarray(operand.shape, operand.dtype, start, operand.strides)


@contextmanager
def running_on(target):
    before = _core.simd_level()
    _core.set_simd_level(before if target == "cuda" else target)
    yield to_gpu if target == "cuda" else as_tensor
    _core.set_simd_level(before)


@pytest.fixture
def put(request):
    """Runs a test on each build of the kernels. It moves an operand to where those run."""
    with running_on(request.param) as move:
        yield move


@pytest.fixture
def on_each(request):
    """As `put`, but once per back end: for tests to which the instruction set is nothing."""
    with running_on(request.param) as move:
        yield move


@pytest.fixture
def anywhere(request):
    """Moves an operand to each back end in turn. Plain torch is that with no kernel of ours."""
    if "torch" not in request.param:
        return to_gpu if request.param == "cuda" else as_tensor
    torch = request.getfixturevalue("torch")
    if request.param == "plain torch":
        from ragged._backend.torch import differentiable, engines

        monkeypatch = request.getfixturevalue("monkeypatch")
        monkeypatch.setattr(differentiable, "engine_for", lambda _: engines.NO_KERNELS)

    def to_torch(operand):
        if isinstance(operand, np.ndarray):
            return to_torch(rg.group(operand, [len(operand)])).values
        x = as_tensor(operand).copy().to("torch")
        return x.to("cuda") if request.config.getoption("gpu") and torch.cuda.is_available() else x

    return to_torch


@pytest.fixture
def movable(put):
    """The dtypes that the back end under test can move."""
    return [*NUMBERS, np.dtype("c16")] if put is to_gpu else NUMBERS + UNCOMPUTABLE


@pytest.fixture
def cupy(request):
    if not has_cuda(request.config):
        pytest.skip("needs a GPU and --gpu, or g++ and --emulate")
    return importlib.import_module("cupy")


@pytest.fixture
def torch(request):
    if not request.config.getoption("torch"):
        pytest.skip("needs --torch, and the ner extra")
    return importlib.import_module("torch")


@pytest.fixture
def gpu(request, torch):
    """torch's name for a real one."""
    if not request.config.getoption("gpu"):
        pytest.skip("needs a GPU and --gpu")
    return "cuda"


@pytest.fixture
def transformers(torch):
    return importlib.import_module("transformers")


@pytest.fixture(params=["cpu", "plain", "cuda"])
def on_torch(request, torch, monkeypatch):
    """Moves a tensor to torch, with each engine in turn."""
    from ragged._backend.torch import differentiable, engines

    engine, device = {"cpu": engines.ON_CPU, "plain": engines.NO_KERNELS}.get(request.param), "cpu"
    if engine is None and not has_cuda(request.config):
        pytest.skip("needs a GPU and --gpu, or g++ and --emulate")
    if engine is None and request.config.getoption("gpu"):
        device = "cuda"
    else:
        engine = engines.on_cupy.__wrapped__() if engine is None else engine
        monkeypatch.setattr(differentiable, "engine_for", lambda _: engine)
    return lambda x: (x if isinstance(x, rg.RaggedTensor) else rg.group(x, [len(x)])).to(
        "torch", device
    )


@pytest.fixture
def real_paddle(request):
    if not request.config.getoption("paddle"):
        pytest.skip("needs --paddle, and paddlepaddle")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of which Paddle has many
        yield importlib.import_module("paddle")


@pytest.fixture
def optional(request):
    """Imports a library of the interop extra."""
    if request.config.getoption("interop"):
        return importlib.import_module

    def import_or_skip(name):
        if name == "pyspark" and not shutil.which("java"):
            pytest.skip("needs Java")
        return pytest.importorskip(name, reason="needs the interop extra")

    return import_or_skip


@pytest.fixture
def threads():
    before = _core.thread_count()
    yield _core.set_thread_count
    _core.set_thread_count(before)
