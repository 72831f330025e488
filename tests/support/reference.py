"""Each operation in plain Python over nested lists: the definition that the kernels must meet.

`depth` is the number of ragged levels and `level` counts from 0. Where an operation computes, an
item is a flat list of numbers, one per column. Where it only moves items, they may be anything.
"""

import builtins
import collections
import itertools
import math
import operator
import statistics

nan, inf = math.nan, math.inf


def descend(nested, steps):
    """Everything that is `steps` lists further in, in order."""
    for _ in range(steps):
        nested = [child for node in nested for child in node]
    return nested


def at_level(function, nested, level):
    """Applies `function` to each sequence at `level`, keeping the levels above."""
    return [at_level(function, node, level - 1) if level else function(node) for node in nested]


def in_step(function, level, *nested):
    """Applies `function` to the sequences at `level` that match each other."""
    if level < 0:
        return function(*nested)
    return [in_step(function, level - 1, *nodes) for nodes in zip(*nested, strict=True)]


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


def prod(numbers):
    return math.prod(numbers)


def var(numbers, ddof=0):
    if not all_finite(numbers):
        return nan
    center = mean(numbers)
    return math.fsum((x - center) ** 2 for x in numbers) / (len(numbers) - ddof)


def std(numbers, ddof=0):
    return math.sqrt(var(numbers, ddof))


def logsumexp(numbers):
    peak = max(numbers) if numbers else -inf
    if not math.isfinite(peak):
        return peak
    return peak + math.log(math.fsum(math.exp(x - peak) for x in numbers))


def argmax(numbers):
    peak = max(numbers)
    return next(i for i, x in enumerate(numbers) if x == peak or x != x)


def argmin(numbers):
    return argmax([-x for x in numbers])


def first(numbers):
    return numbers[0]


def last(numbers):
    return numbers[-1]


any, all = builtins.any, builtins.all


def median(numbers):
    return nan if has_nan(numbers) else statistics.median(numbers)


def cumsum(numbers, reverse=False, exclusive=False, decay=1):
    if reverse:
        return cumsum(numbers[::-1], False, exclusive, decay)[::-1]
    sums = list(itertools.accumulate(numbers, lambda before, x: x + decay * before))
    return shift(sums, 1, 0) if exclusive else sums


def running(extreme, numbers, reverse=False):
    """`cummax` with `max`, and `cummin` with `min`."""
    step = -1 if reverse else 1
    return list(itertools.accumulate(numbers[::step], lambda *pair: extreme(pair)))[::step]


def shift(items, n, fill):
    return [items[i - n] if 0 <= i - n < len(items) else fill for i in range(len(items))]


def in_order(x):
    """A key by which NaNs are equal, and come last."""
    return (True, 0) if x != x else (False, x)


def unique(items):
    """The keys of the distinct items, and how often each comes."""
    counts = collections.Counter(tuple(map(in_order, item)) for item in items)
    return sorted(counts), [counts[key] for key in sorted(counts)]


def searchsorted(numbers, wanted, side):
    goes_after = operator.lt if side == "left" else operator.le
    return builtins.sum(goes_after(in_order(x), in_order(wanted)) for x in numbers)


def argsort(numbers, descending=False):
    def key(i):
        x = numbers[i]
        return (True, 0) if x != x else (False, -x if descending else x)

    return sorted(range(len(numbers)), key=key)


def sort(numbers, descending=False):
    return [numbers[i] for i in argsort(numbers, descending)]


def head(nested, depth, k):
    return at_level(lambda sequence: sequence[:k], nested, depth - 1)


def reverse(nested, depth):
    return at_level(lambda sequence: sequence[::-1], nested, depth - 1)


def broadcast(function, a, a_depth, b, b_depth):
    """Applies `function` to pairs of items. A depth of -1 is an item."""
    if a_depth < 0 and b_depth < 0:
        return function(a, b)
    pairs = zip(
        a if a_depth >= 0 else [a] * len(b), b if b_depth >= 0 else [b] * len(a), strict=True
    )
    return [broadcast(function, x, a_depth - 1, y, b_depth - 1) for x, y in pairs]


def index(nested, key):
    """For a tuple of integers, slices, lists of integers and None."""
    if not key:
        return nested
    entry, *rest = key
    if entry is None:
        return [index(nested, rest)]
    if isinstance(entry, int):
        return index(nested[entry], rest)
    children = nested[entry] if isinstance(entry, slice) else [nested[i] for i in entry]
    return [index(child, rest) for child in children]


def filter(nested, mask, mask_depth):
    pairs = zip(nested, mask, strict=True)
    if mask_depth == 0:
        return [child for child, keep in pairs if keep]
    return [filter(child, keep, mask_depth - 1) for child, keep in pairs]


def gather(nested, indices, index_depth):
    if index_depth == 0:
        return [nested[i] for i in indices]
    return [gather(*pair, index_depth - 1) for pair in zip(nested, indices, strict=True)]


def concat(batches, level=None):
    if level is None:
        return descend(batches, 1)
    return [
        concat(versions, level - 1 if level else None) for versions in zip(*batches, strict=True)
    ]


def stack(batches):
    return [list(row) for row in zip(*batches, strict=True)]


def take(table, ids, depth):
    return at_level(lambda i: table[i], ids, depth)


def spans(items, starts, stops):
    return [items[start:stop] for start, stop in zip(starts, stops, strict=True)]


def split(items, marks):
    parts = []
    for item, begins in zip(items, marks, strict=True):
        if begins or not parts:
            parts.append([])
        parts[-1].append(item)
    return parts


def ngrams(items, n):
    return [items[i : i + n] for i in range(len(items) - n + 1)]


def flatten(nested, level):
    return (
        at_level(lambda node: descend(node, 1), nested, level - 1) if level else descend(nested, 1)
    )


def group(nested, lengths):
    children = iter(nested)
    return [list(itertools.islice(children, length)) for length in lengths]


def from_row_ids(items, ids, count):
    return [[item for item, i in zip(items, ids, strict=True) if i == row] for row in range(count)]


def row_ids(nested, depth, level):
    return expand(range(len(descend(nested, level))), nested, depth, level)


def positions(nested, depth, level):
    sequences = items_by_sequence(nested, depth, level)
    return refill(nested, depth, [i for items in sequences for i in range(len(items))])


def pad(nested, shape, fill, side="right"):
    size, *inner = shape
    if inner:
        return [pad(child, inner, fill, side) for child in nested + [[]] * (size - len(nested))]
    padding = [fill] * (size - len(nested))
    return nested[:size] + padding if side == "right" else padding + nested[:size]


def truncate(nested, depth, limit, level, side, whole):
    def mirrored(node, below):
        return [mirrored(child, below - 1) for child in reversed(node)] if below else node

    def head_of(node, below, room):
        """`below` is 1 for a list of items."""
        if below == 1:
            return node[:room]
        kept = []
        for child in node:
            size = len(descend(child, below - 2))
            if size > room:
                return [*kept, head_of(child, below - 1, room)] if room else kept
            kept, room = [*kept, child], room - size
        return kept

    def cut(node):
        below, room = depth - level, limit
        node = mirrored(node, below) if side == "left" else node
        if whole:
            breaks = itertools.accumulate(map(len, descend(node, below - 2)), initial=0)
            room = builtins.max(end for end in breaks if end <= limit)
        node = head_of(node, below, room)
        return mirrored(node, below) if side == "left" else node

    return at_level(cut, nested, level)


def balanced(lengths, limit):
    """How many items each child keeps."""
    lengths = list(lengths)
    while builtins.sum(lengths) > limit:
        lengths[-1 - lengths[::-1].index(builtins.max(lengths))] -= 1
    return lengths


def windows(nested, depth, size, overlap, whole):
    """The source, start and items of each window."""
    found = []
    for source, node in enumerate(nested):
        items, start = descend(node, depth - 1), 0
        sizes = map(len, descend(node, depth - 2)) if whole else [1] * len(items)
        breaks = list(itertools.accumulate(sizes, initial=0))
        while True:
            end = builtins.max(b for b in breaks if b <= start + size)
            found.append((source, start, items[start:end]))
            if end == len(items):
                break
            following = next(b for b in breaks if b > end)
            start = next(b for b in breaks if b >= end - overlap and b + size >= following)
    return found


def best_fit_decreasing(sizes, length):
    """How full each row ends up, in order of that."""
    rows = []
    for size in sorted(sizes, reverse=True):
        fitting = [used for used in rows if used + size <= length]
        if fitting:
            rows[rows.index(builtins.max(fitting))] += size
        else:
            rows.append(size)
    return sorted(rows)


def tags_to_spans(tags):
    found, open_label = [], None
    for i, tag in enumerate(tags):
        prefix, _, label = tag.partition("-")
        if prefix in "IEL" and label == open_label:
            found[-1] = (found[-1][0], i + 1, label)
        elif prefix != "O":
            found.append((i, i + 1, label))
        open_label = label if prefix in "BI" else None
    return found


def spans_to_tags(length, spans):
    tags = ["O"] * length
    for start, stop, label in spans:
        tags[start:stop] = [f"B-{label}"] + [f"I-{label}"] * (stop - start - 1)
    return tags


def attention(q, k, v, value_width, causal=False, window=None, scale=None):
    """For one sequence. An item is a list of heads, and a head is a list of numbers."""
    left, right = (inf if size is None else size for size in window or (None, None))

    def attend(position, query, head):
        seen = [j for j in range(len(k)) if -left <= j - position <= (0 if causal else right)]
        factor = (len(query) or 1) ** -0.5 if scale is None else scale
        scores = [factor * math.fsum(map(operator.mul, query, k[j][head])) for j in seen]
        weights = dict(zip(seen, scores and softmax(scores), strict=True))
        return [math.fsum(weights[j] * v[j][head][c] for j in seen) for c in range(value_width)]

    key_heads = len(k[0]) if k else 1
    return [
        [attend(i + len(k) - len(q), x, h * key_heads // len(item)) for h, x in enumerate(item)]
        for i, item in enumerate(q)
    ]


def lineage(sequences, parents, index):
    """A sequence, behind all its ancestors."""
    return [] if index < 0 else lineage(sequences, parents, parents[index]) + sequences[index]
