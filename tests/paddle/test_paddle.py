"""`tests/data/paddle/cases.jsonl` holds calls recorded from Paddle 2.6.2, with what it answered."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import ragged as rg
import ragged.paddle as rp
from tests.support.helpers import host

CASES_FILE = os.environ.get(
    "RAGGED_PADDLE_CASES", Path(__file__).parents[1] / "data/paddle/cases.jsonl"
)
CASES = [json.loads(line) for line in Path(CASES_FILE).read_text().splitlines()]
nan = np.nan


def build(value, move=lambda x: x):
    if isinstance(value, list):
        return [build(item, move) for item in value]
    if not isinstance(value, dict):
        return value
    array = np.array(value["data"], value["dtype"]).reshape(value["shape"])
    return move(rg.from_offsets(array, value["lod"]) if value["lod"] else array)


def call(case, move):
    return getattr(rp, case["op"])(**{name: build(v, move) for name, v in case["args"].items()})


def cases(keep):
    return pytest.mark.parametrize("case", [c for c in CASES if keep(c)], ids=lambda c: c["id"])


def assert_same(result, expected):
    assert getattr(result, "lod", None) == getattr(expected, "lod", None)
    values, wanted = host(result), host(expected)
    assert (values.dtype, values.shape) == (wanted.dtype, wanted.shape)
    if values.dtype.kind == "f":
        tolerance = 8 * np.finfo(values.dtype).eps
        np.testing.assert_allclose(values, wanted, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(values, wanted)


@cases(lambda case: "out" in case)
def test_recorded_answers(on_each, case):
    results, expected = call(case, on_each), build(case["out"])
    pairs = (
        zip(results, expected, strict=True) if isinstance(expected, list) else [(results, expected)]
    )
    for result, wanted in pairs:
        assert type(getattr(result, "values", result)) is type(on_each(np.zeros(1)))
        assert_same(result, wanted)


@cases(lambda case: "-invalid-" in case["id"])
def test_recorded_refusals(on_each, case):
    with pytest.raises((rg.RaggedError, TypeError)):
        call(case, on_each)


# Where we go beyond Paddle, the natural answer. The other limits are refused.
BEYOND = {
    "sequence_concat-limit-one-input": lambda input: input[0],
    "sequence_enumerate-limit-window-1": lambda input, **_: input,
    "sequence_expand-limit-rank-1": lambda x, y: x[np.arange(len(x)).repeat(y.lod.lengths())],
    "sequence_expand-limit-two-levels": lambda x, y: x[np.arange(len(x)).repeat(y.lod.lengths())],
    "sequence_expand-limit-ref-level-minus-2": lambda x, y, **_: x.repeat(y.lod.lengths(0), axis=0),
    "sequence_mask-limit-maxlen-0": lambda x, **_: np.zeros((len(x), 0), "i8"),
    "sequence_pool-limit-int": lambda input, **_: rg.sum(input),
    "sequence_pool-limit-three-levels": lambda input, **_: rg.sum(input),
    "sequence_reverse-limit-two-levels": lambda x: x[:, :, ::-1],
    "sequence_softmax-limit-int": lambda input: rg.softmax(input),
    "sequence_softmax-limit-width": lambda input: rg.softmax(input),
    "sequence_conv-limit-two-levels": lambda input, **options: input.with_values(
        rp.sequence_conv(rg.flatten(input, 0), **options).values
    ),
}


@cases(lambda case: "-limit-" in case["id"])
def test_paddles_limits(on_each, case):
    natural = BEYOND.get(case["id"].split("-", 1)[1])
    if natural is None:
        with pytest.raises((rg.RaggedError, TypeError)):
            call(case, on_each)
    else:
        assert_same(call(case, on_each), natural(**{k: build(v) for k, v in case["args"].items()}))


def test_inputs_on_which_paddle_dies(on_each):
    nothing = on_each(rg.from_offsets(np.zeros((0, 1)), [0, 0, 0]))
    assert rp.sequence_expand(nothing, [[0, 0], [0]]).tolist() == [[], [], []]
    assert rp.sequence_reverse(nothing).tolist() == [[], []]
    values, lengths = rp.sequence_pad(nothing, np.zeros(1))
    assert (values.shape, lengths.tolist()) == ((2, 0, 1), [0, 0])
    assert rp.sequence_unpad(on_each(np.ones((2, 3))), [0, 0]).tolist() == [[], []]


def test_inputs_that_paddle_gets_wrong(on_each):
    scores = on_each(rg.tensor([[89, 0], [-200, -200]], "f4"))
    np.testing.assert_allclose(host(rp.sequence_softmax(scores)), [1, 0, 0.5, 0.5], atol=1e-30)
    assert rp.sequence_pool(on_each([[], [2.0]]), "SUM").tolist() == [0, 2]
    assert np.isnan(host(rp.sequence_pool(on_each([[nan, 1], [1, nan]]), "max"))).all()
    deep = on_each([[[1, 2]]])
    assert rp.sequence_concat([deep, deep]).tolist() == [[[1, 2], [1, 2]]]
    windows = rp.sequence_enumerate(on_each([[[1], []], [], [[2, 3]]]), 2)
    assert windows.tolist() == [[[[1, 0]], []], [], [[[2, 3], [3, 0]]]]
    wide = on_each(rg.tensor([[[0.1], [0.2]]], depth=1))
    np.testing.assert_allclose(
        host(rp.sequence_conv(wide, [[1.0]] * 3)), [[0.1 + 0.2]] * 2, rtol=1e-15
    )


DENSE = np.zeros((2, 3))


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (lambda: rp.sequence_unpad(DENSE, [-1, 2]), "index 0: the length -1"),
        (lambda: rp.sequence_unpad(DENSE, [2, -1]), "index 1: the length -1"),
        (lambda: rp.sequence_reshape([[1]], 0), "new_dim"),
        (
            lambda: rp.sequence_concat(
                [rg.tensor([np.ones((1, 2, 3))]), rg.tensor([np.ones((1, 3, 2))])]
            ),
            "item shape",
        ),
        (lambda: rp.sequence_pad([[[1], []], [], [[2, 3]]], 0), "must have depth 1, not 2"),
        (
            lambda: rp.sequence_scatter(DENSE, [[0], [1, 3]], [[1], [1, 1]]),
            "index 3 at sequence 1, item 1",
        ),
        (lambda: rp.sequence_scatter(DENSE, [[-1], []], [[1], []]), "index -1"),
        (lambda: rp.sequence_scatter(DENSE, [[0]] * 3, [[1]] * 3), "batch size"),
        (lambda: rp.sequence_scatter(DENSE, [[0]], [[1]]), "batch size"),
        (lambda: rp.sequence_scatter(DENSE, [[0], []], [[], [1]]), "differ at sequence 0"),
        (lambda: rp.sequence_scatter(DENSE, [[0], []], rg.tensor([DENSE[:1], []])), r"\[R, 1\]"),
        (lambda: rp.sequence_slice([[1]], [2**63 - 1], [2**63 - 1]), "do not fit sequence 0"),
        (lambda: rp.sequence_conv(rg.tensor([DENSE]), np.ones((6, 1))), r"\[9, 1\]"),
        (lambda: rp.create_lod_tensor([[1], [2, 3]], [[2, 1]]), "differ at sequence 0"),
    ],
)
def test_clear_refusals(refused, message):
    with pytest.raises(ValueError, match=message):
        refused()


def test_pad_value_is_rounded_to_float32():
    assert rp.sequence_pool([[], [0.1]], "max", pad_value=0.1).tolist() == [
        np.float32(0.1).item(),
        0.1,
    ]


@pytest.mark.parametrize(
    ("act", "expected"),
    [
        (None, [-1, 1]),
        ("relu", [0, 1]),
        ("tanh", np.tanh([-1, 1])),
        ("sigmoid", 1 / (1 + np.exp([1, -1]))),
    ],
)
def test_conv_bias_and_activation(on_each, act, expected):
    x = on_each(rg.tensor([[[1.0], [3.0]]], depth=1))
    result = rp.sequence_conv(x, [[1.0]], filter_size=1, bias=[-2.0], act=act)
    np.testing.assert_allclose(host(result)[:, 0], expected)


def test_erase_on_a_large_input(on_each):
    ids = np.arange(200_000) % 5
    result = rp.sequence_erase(on_each(rg.from_lengths(ids, [10] * 20_000)), [0, 3])
    assert result.tolist() == [[1, 2, 4, 1, 2, 4]] * 20_000


def test_create_lod_tensor():
    x = rp.create_lod_tensor(np.arange(3), [[2], [2, 1]])
    assert x.tolist() == [[[0, 1], [2]]]
    assert rp.create_lod_tensor(x, [[1, 2]]).tolist() == [[0], [1, 2]]
    assert rp.create_lod_tensor(DENSE, []) is DENSE
    with pytest.raises(rg.BackendError, match="place"):
        rp.create_lod_tensor(DENSE, [[2]], "Place(xpu:0)")


def test_sqrt_pooling_does_not_overflow_on_the_way(on_each):
    x = on_each(rg.from_lengths(np.full(1024, 100, "f2"), [1024]))
    assert rp.sequence_pool(x, "sqrt").tolist() == [3200]
