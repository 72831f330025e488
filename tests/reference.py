"""Each operation in plain Python over nested lists: the definition that the kernels must meet.

`depth` is the number of ragged levels and `level` counts from 0. Where an operation computes, an
item is a flat list of numbers, one per column. Where it only moves items, they may be anything.
"""

import builtins
import math

nan, inf = math.nan, math.inf


def descend(nested, steps):
    """Everything that is `steps` lists further in, in order."""
    for _ in range(steps):
        nested = [child for node in nested for child in node]
    return nested


def at_level(function, nested, level):
    """Applies `function` to each sequence at `level`, keeping the levels above."""
    return [at_level(function, node, level - 1) if level else function(node) for node in nested]


def refill(nested, depth, items):
    """The structure of `nested`, with these items."""
    items = iter(items)
    return at_level(lambda _: next(items), nested, depth)


def items_by_sequence(nested, depth, level):
    return [descend(sequence, depth - level - 1) for sequence in descend(nested, level)]


def by_column(function, items, width):
    return [function([item[column] for item in items]) for column in range(width)]


def expand(rows, like, depth, level, rest=None):
    items = []
    for row, sequence in zip(rows, items_by_sequence(like, depth, level), strict=True):
        items += [row if i == 0 or rest is None else rest for i in range(len(sequence))]
    return refill(like, depth, items)


def transform(function, nested, depth, level, width):
    """Applies a function from a list of numbers to an equally long one, column by column."""
    results = []
    for items in items_by_sequence(nested, depth, level):
        columns = by_column(function, items, width) if items else []
        results += [[column[i] for column in columns] for i in range(len(items))]
    return refill(nested, depth, results)


def reduce(function, nested, depth, level, width, empty=None):
    def row(sequence):
        items = descend(sequence, depth - level - 1)
        return by_column(function, items, width) if items or empty is None else [empty] * width

    return at_level(row, nested, level)


def log_softmax(numbers):
    peak = max(numbers)
    if not math.isfinite(peak):
        return [nan] * len(numbers)
    log_sum = math.log(math.fsum(math.exp(x - peak) for x in numbers))
    return [x - peak - log_sum for x in numbers]


def softmax(numbers):
    return [math.exp(x) for x in log_softmax(numbers)]


def sum(numbers):
    rounds = all_finite(numbers) and builtins.any(isinstance(x, float) for x in numbers)
    return math.fsum(numbers) if rounds else builtins.sum(numbers)


def mean(numbers):
    return sum(numbers) / len(numbers)


def max(numbers):
    return nan if has_nan(numbers) else builtins.max(numbers)


def min(numbers):
    return nan if has_nan(numbers) else builtins.min(numbers)


def has_nan(numbers):
    return builtins.any(x != x for x in numbers)


def all_finite(numbers):
    return builtins.all(map(math.isfinite, numbers))
