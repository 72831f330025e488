"""The native checks that let usual input pass agree with the thorough ones behind them."""

import operator
from collections import OrderedDict, defaultdict, namedtuple
from functools import partial

import numpy as np
import pytest

import ragged as rg
from ragged import _core
from ragged._backend import CPU
from ragged._backend.cpu import ufuncs
from ragged._convert import casting, fills
from ragged._ops import compare
from ragged._protocols import numpy_functions
from ragged._tensor import elementwise, operators, sizes, tensor
from tests.support.strategies import LAYOUTS, NUMBERS, laid_out

POWERS = [1, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64]
INTEGERS = [
    0,
    *(sign * (2**power + step) for power in POWERS for step in (-1, 0, 1) for sign in (1, -1)),
]
FLOATS = [
    0.0,
    -0.0,
    0.1,
    1.0,
    6e-5,
    1e-40,
    65504.0,
    65520.0,
    3.39e38,
    3.4e38,
    3.5e38,
    np.inf,
    np.nan,
]
DTYPES = [*NUMBERS, *map(np.dtype, [">i2", ">f4", "c8", "m8[s]", "U3", "O"])]


def outcome(call):
    """The dtype, shape and contents of a result, or the error."""
    try:
        with np.errstate(all="raise"):
            result = call()
    except (TypeError, ValueError) as error:
        return type(error), str(error)
    return result.dtype, result.shape, repr(result.tolist())


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_numbers_at_the_limits_of_a_dtype(monkeypatch, dtype):
    def outcomes():
        return [
            outcome(call)
            for n in [*INTEGERS, *FLOATS, *(-x for x in FLOATS), True, False]
            for call in [
                lambda n=n: rg.tensor([[type(n)(), n]], dtype),
                lambda n=n: fills.as_fill(n, dtype, (2,), "fill"),
            ]
        ]

    quick = outcomes()
    monkeypatch.setattr(casting, "surely_fits", lambda *_: False)
    monkeypatch.setattr(fills, "row_of_number", lambda *_: None)
    assert quick == outcomes()


ROWS = np.arange(12.0).reshape(6, 2)
UNDECIDED = rg.tensor([[]]).values


@pytest.mark.parametrize("dtype", [None, "int8", "O"])
@pytest.mark.parametrize(
    "arrays",
    [
        [ROWS[:2], ROWS[:0], ROWS[2:]],
        [ROWS[::2], np.asfortranarray(ROWS)],
        [ROWS, ROWS.astype("f4")],
        [ROWS, ROWS.astype(">f8")],
        [ROWS, ROWS[:, :1]],
        [ROWS, ROWS[0]],
        [ROWS[0], np.array(1.0)],
        [ROWS[0], [0.5]],
        [ROWS[0], np.ma.array([1.0])],
        [UNDECIDED, ROWS[0]],
        [np.array(["a"]), np.array(["abc"])],
        [np.array(["a", "b" * 40], "T"), np.array(["c" * 40], "T")],
    ],
)
def test_arrays_that_are_nearly_alike(monkeypatch, arrays, dtype):
    def read():
        x = rg.tensor(arrays, dtype)
        assert x.dtype.metadata is None
        assert not any(np.shares_memory(x.values, array) for array in arrays)
        return x

    quick = outcome(read)
    monkeypatch.setattr(_core, "level_of_alike", lambda _: None)
    monkeypatch.setattr(_core, "concatenate_solid", lambda *_: None)
    assert quick == outcome(read)


def test_torch_tensors_that_are_nearly_alike(torch):
    rows = torch.ones(3, 2)
    assert rg.tensor([rows, rows[:1].double()]).dtype == torch.float64
    assert rg.tensor([rows.long(), rows * 0.5]).dtype == torch.float64
    with pytest.raises(rg.LoDError, match=r"the items at \[1\] have shape"):
        rg.tensor([rows, rows[:, :1]])
    with pytest.raises(rg.BackendError, match="torch on cpu and torch on meta"):
        rg.tensor([rows, rows.to("meta")])
    with pytest.raises(TypeError, match=r"entry at \[1\] must be a dense tensor"):
        rg.tensor([rows, rows.to_sparse()])


Pair = namedtuple("Pair", "a b")


@pytest.mark.parametrize(
    "samples",
    [
        [{"a": 1}, {"b": 1}],
        [{"a": 1}, {"a": 1, "b": 1}],
        [defaultdict(int, a=1), defaultdict(int, b=1)],
        [OrderedDict(a=1), OrderedDict()],
        [(1, 2), (1, 2, 3)],
        [Pair(1, 2), (1,)],
        [np.ones(2), np.ones(())],
        [[1], 1],
    ],
)
def test_samples_that_are_nearly_alike(samples):
    with pytest.raises(rg.RaggedError, match=r"sample 1 is .*, but sample 0 is"):
        rg.collate(samples)


ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and xor or"
OPERATORS = [
    *(f"__{kind}{name}__" for name in ARITHMETIC.split() for kind in ("", "r", "i")),
    *(f"__{name}__" for name in ("lt", "le", "eq", "ne", "gt", "ge")),
    *(f"__{name}__" for name in ("neg", "pos", "abs", "invert")),
]


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_is_numpys(name):
    others = [] if name in OPERATORS[-4:] else [3]
    values = np.array(
        [1, 2, 3, 7] if others else [-1, 2, 3, 7], float if "truediv" in name else int
    )
    x = rg.from_lengths(values.copy(), [1, 0, 3])
    result = getattr(x, name)(*others)
    assert result.values.tolist() == getattr(values, name)(*others).tolist()
    assert x.values.tolist() == values.tolist()
    assert (result is x) == (name.startswith("__i") and name != "__invert__")


@pytest.mark.parametrize("apply", [operator.add, operator.iadd, operator.lt])
def test_a_subclass_keeps_its_say_in_operators(apply):
    class Own(rg.RaggedTensor):
        def __array_ufunc__(self, *arguments, **options):
            return "its own"

    x = rg.tensor([[1, 2]])
    own = Own(x.values, x.lod)
    assert apply(own, 1) == apply(x, own) == "its own"


def test_a_tensor_that_was_never_initialised():
    with pytest.raises(AttributeError, match="_lod"):
        rg.sum(object.__new__(rg.RaggedTensor))


def test_an_item_whose_class_cannot_be_hashed():
    class Comparable(type):
        def __eq__(cls, other):
            return cls is other

    fill = Comparable("Odd", (), {})()
    assert rg.pad(rg.tensor([["a"], []], object), fill).values[1, 0] is fill


def test_torch_values_that_numpy_cannot_stand_for(torch):
    class Own(torch.Tensor):
        pass

    x = rg.from_lengths(torch.arange(3.0).as_subclass(Own), [1, 2])
    assert type(rg.wrap(x, 7).values) is type(rg.concat([x, x], 0).values) is Own
    tiny = x.with_values(torch.zeros(3, dtype=torch.float8_e4m3fn))
    assert rg.positions(tiny).tolist() == [[0], [0, 1]]


def test_a_subclass_may_have_values_of_its_own():
    class Tenfold(rg.RaggedTensor):
        @property
        def values(self):
            return super().values * 10

    x = Tenfold(np.array([1, 2]), rg.LoD.from_lengths([2]))
    assert rg.pad(x).values.tolist() == x[:].tolist() == [[10, 20]]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["i8", ">i8", "u8", "i4", "f8", "?"])
def test_sizes_for_each_sequence(monkeypatch, dtype, layout):
    def outcomes():
        given = [np.array(each).astype(dtype) for each in ([1, 2], [0, -1], [1], [[1], [2]])]
        x = rg.tensor([[1, 2, 3], [4, 5, 6]])
        return [outcome(partial(rg.truncate, x, laid_out(each, layout))) for each in given]

    quick = outcomes()
    monkeypatch.setattr(sizes, "are_plain_integers", lambda *_: False)
    assert quick == outcomes()


X = rg.tensor([[1, 2], [], [3]])
OPERANDS = [
    *(2, 2.5, True, 2j, "a", None, np.int8(2), np.array(2), [[1, 2], [], [3]], [1], range(1)),
    *(np.ones((3, 1)), np.ones((0,)), np.ma.array([1]), X, X[:, :0], rg.tensor([[], [], []])),
]


@pytest.mark.parametrize("function", [operator.add, operator.and_, np.maximum, rg.where, np.clip])
def test_operands_that_need_no_reading(monkeypatch, function):
    def outcomes():
        rest = [0] if function in (rg.where, np.clip) else []
        return [outcome(partial(function, x, y, *rest)) for x in (X, X[:, :0]) for y in OPERANDS]

    quick = outcomes()
    for module in (compare, elementwise, numpy_functions, operators, tensor):
        monkeypatch.setattr(module, "need_no_reading", lambda _: False)
    assert quick == outcomes()


@pytest.mark.parametrize("size", [1, ufuncs._CHUNK_ELEMENTS, ufuncs._CHUNK_ELEMENTS + 1])
def test_ufuncs_on_small_operands(monkeypatch, size):
    x = rg.from_lengths(np.arange(size + 1, dtype="i4")[1:], [[2], [size, 0]])
    calls = [
        lambda: x + 2.5,
        lambda: x * rg.sum(x),
        lambda: np.divmod(x, 7)[1],
        lambda: np.add(x, 1, dtype="f4"),
        lambda: operator.iadd(x.copy(), rg.max(x, empty=0)),
        lambda: operator.iadd(x.copy(), 0.5),
    ]
    quick = list(map(outcome, calls))
    in_parts = partial(_core.call_if_small, -1, ufuncs._in_parts)
    monkeypatch.setattr(CPU, "elementwise", in_parts)
    assert quick == list(map(outcome, calls))
