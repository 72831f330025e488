"""What to say when a torch function would mix items. Advice has to give what was asked for."""

from ragged._protocols.call import Call, MixesItems
from ragged._types import LISTS

_SAME_NAME = "all any argmax argmin cumsum log_softmax logsumexp mean prod softmax sum"
# What does the same along the innermost ragged axis.
_WITHIN_SEQUENCES = {name: f"ragged.{name}(x)" for name in _SAME_NAME.split()} | {
    "amax": "ragged.max(x)",
    "amin": "ragged.min(x)",
    "argsort": "ragged.argsort(x)",
    "cummax": "ragged.cummax(x), which gives no indices",
    "cummin": "ragged.cummin(x), which gives no indices",
    "flip": "ragged.reverse(x)",
    "max": "ragged.max(x), and ragged.argmax(x) for the indices",
    "min": "ragged.min(x), and ragged.argmin(x) for the indices",
    "sort": "ragged.sort(x), and ragged.argsort(x) for the indices",
    "std": "ragged.std(x, ddof=1)",
    "var": "ragged.var(x, ddof=1)",
}
# With no axis, these take all the elements as one flat array.
_OVER_ALL = """
    all amax amin any argmax argmin count_nonzero max mean median min nanmean nansum norm prod std
    sum var vector_norm
""".split()  # noqa: SIM905
_JOINS = ("cat", "concat", "concatenate")
_WITH_NO_RULE = {
    "allclose": "use ragged.allclose",
    "equal": "use ragged.array_equal",
    "multi_head_attention_forward": "project with nn.Linear, and use ragged.attention",
    "scaled_dot_product_attention": "use ragged.attention, whose items are (heads, width)",
}
_ANY_OTHER = (
    "x.map(f) calls f on the items of all the sequences at once, so it is right only if f treats "
    "each item by itself"
)


def for_function(name: str) -> str:
    advice = _WITH_NO_RULE.get(name.rpartition(".")[2], _ANY_OTHER)
    return f"{name} does not take a RaggedTensor, since it could mix items: {advice}"


def for_axis(call: Call, mixing: MixesItems) -> TypeError:
    name, key, axis, depth = call.name.rpartition(".")[2], mixing.key, mixing.axis, mixing.depth
    given = call.arguments.get(key)
    others = [
        x
        for other, x in call.arguments.items()
        if other not in (0, "input", key, "_stacklevel") and x is not None
    ]
    is_simple = not others and (not isinstance(given, LISTS) or len(given) == 1)
    advice = []
    if axis is None and name in _OVER_ALL:
        advice.append("over all the items, call it on x.values")
    if axis is not None and name in _JOINS:
        advice.append(f"use ragged.concat(xs{f', level={axis - 1}' if axis else ''})")
    if axis == 1 and name == "stack":
        advice.append("use ragged.stack(xs)")
    if axis in (None, depth) and is_simple and name in _WITHIN_SEQUENCES:
        advice.append(f"within each innermost sequence, use {_WITHIN_SEQUENCES[name]}")
    if any(len(x.shape) > x.depth + 1 for x in call.tensors):
        advice.append(f"the item axes start at {depth + 1}")
    which = "every axis" if axis is None else f"axis {axis}"
    return call.refusal("; ".join([f"would mix items along {which} of a RaggedTensor", *advice]))
