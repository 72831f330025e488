"""One call of every operation, for tests of what must hold for them all."""

import inspect
import marshal
import math
import pickle
from functools import partial

import numpy as np

import ragged as rg

_NEED_EMPTY = "mean var std max min argmax argmin first last median"
_NOT_FOR_ANY_VALUES = "softmax_workspace", "to_arrow", "to_nested", "prefix_tree", "fingerprint"


def _needs_only_a_tensor(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.default is p.empty] == ["x"]


# A new operation of this kind is tested with the others. Any other needs an entry below.
OF_ONE_TENSOR = {
    name: partial(function, empty=0) if name in _NEED_EMPTY.split() else function
    for name, function in inspect.getmembers(rg, inspect.isfunction)
    if _needs_only_a_tensor(function) and name not in _NOT_FOR_ANY_VALUES
}


def _assigned(x):
    y = x.copy()
    y[:, 1::2] = x[:, 1::2] * 2
    y[:, :1], y[_ones(x) > 1] = 1, x[:, :0]
    return y


def _attended(x, **options):
    heads = x.with_values(x.values.reshape(len(x.values), 1, math.prod(x.values.shape[1:])))
    return rg.attention(heads, heads, heads, window=(70, 3), **options)


def _ones(x):
    return rg.RaggedTensor(np.ones(x.lod.num_items, "f4"), x.lod)


# Each takes a tensor of depth 1.
OPERATIONS = {
    **OF_ONE_TENSOR,
    "weighted sum": lambda x: rg.sum(x, weights=x),
    "attention": _attended,
    "attention with parents": lambda x: _attended(x, parents=np.arange(-1, len(x) - 1) // 2),
    "prefix tree": lambda x: (tree := rg.prefix_tree(rg.positions(_ones(x)))).merge(tree.cut(x)),
    "expand": lambda x: rg.expand(x, x.lod),
    "topk": lambda x: rg.topk(x, 3),
    "concat": lambda x: rg.concat([x, x]),
    "join": lambda x: rg.concat([x, x], 0),
    "add": lambda x: x + x,
    "where": lambda x: rg.where(_ones(x) > 0, x, x),
    "allclose": lambda x: rg.allclose(x, x),
    "last sequence": lambda x: x[-1],
    "pick": lambda x: x[[-1, 0]],
    "slice": lambda x: x[:, ::-2],
    "filter": lambda x: x[_ones(x) > 0],
    "gather": lambda x: x[rg.positions(_ones(x))],
    "truncate": lambda x: rg.truncate(x, 5, side="left"),
    "wrap": lambda x: rg.wrap(x, 1, 2),
    "windows": lambda x: rg.windows(x, 7, overlap=2).tensor,
    "pack": lambda x: rg.pack({"x": x}, 9, too_long="split").fields["x"],
    "discounted sums": lambda x: rg.cumsum(x, reverse=True, exclusive=True, decay=0.5),
    "searchsorted": lambda x: rg.searchsorted(rg.sort(x), x),
    "spans": lambda x: rg.spans(x, (starts := rg.positions(_ones(x))) // 2, starts),
    "split": lambda x: rg.split(x, _ones(x) > 0),
    "ngrams": lambda x: rg.ngrams(x, 3),
    "group_by": lambda x: rg.group_by(x, x.lod.lengths() % 3)[1],
    "take": lambda x: rg.take(x, [[-1, 0]]),
    "balance": lambda x: rg.truncate(rg.stack([x, x[::-1]]), 9, balance=True),
    "assign": _assigned,
    "tolist": lambda x: x.tolist(),
    "copy": lambda x: x.copy(),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "Arrow": lambda x: rg.from_arrow(rg.to_arrow(x)),
}


def outcome(result):
    """A result as bytes that do not depend on its layout in memory."""
    if isinstance(result, tuple):
        return [outcome(part) for part in result]
    # Printing floats is slow. Version 2 writes their bits, and not which objects are shared.
    return marshal.dumps(result.tolist() if hasattr(result, "tolist") else result, 2)
