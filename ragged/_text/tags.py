"""Converts between a tag for each token and labelled spans."""

from typing import Any, Literal, NamedTuple

import numpy as np

from ragged._backend import CPU, dtype_of
from ragged._convert.strings import numbered
from ragged._errors import RaggedError
from ragged._lod import LoD, describe_at, innermost, named_after, path_at, with_innermost
from ragged._lod.alignment import check_same_structure
from ragged._lod.segments import Segments, path_of
from ragged._ops.operands import TensorLike, as_lod, as_tensor, as_tensor_like
from ragged._ops.spans import locate_spans
from ragged._tensor.base import parts_of
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import HostArray, Integers

_PREFIXES = "BIESLU"
_OPENING, _CLOSING = "BSU", "ESLU"
_NO_LABEL = "_"  # of a bare "B", as seqeval has it
_OUTSIDE = -1  # in place of the number of a label


class Spans(NamedTuple):
    """What `tags_to_spans` returns: aligned `starts`, `stops` and `labels`. A stop is exclusive.

    >>> rg.tags_to_spans([["O", "B-LOC"]]).labels.tolist()
    [['LOC']]
    """

    starts: RaggedTensor
    stops: RaggedTensor
    labels: RaggedTensor


def tags_to_spans(
    tags: TensorLike, *, strict: bool | Literal["drop"] = False, scheme: str | None = None
) -> Spans:
    """The spans in each innermost sequence of BIO, BIOES or BILOU tags.

    They are read as in seqeval's default mode: a span also begins wherever the label changes, so
    "I-PER" after "O" starts one. `strict` refuses a span that does not open with B, S or U. Under
    the `scheme` "BIOES" or "BILOU", it also refuses one that does not close with E, S, L or U. By
    default, the scheme is "BIO" unless there is such a tag. To score a model's tags as seqeval's
    strict mode does, `strict="drop"` leaves those spans out instead.

    >>> starts, stops, labels = rg.tags_to_spans([["B-PER", "I-PER", "O", "I-LOC"], ["O"]])
    >>> starts.tolist(), stops.tolist(), labels.tolist()
    ([[0, 3], []], [[2, 4], []], [['PER', 'LOC'], []])
    >>> rg.tags_to_spans([["B-PER", "I-PER", "O", "I-LOC"]], strict=True)
    Traceback (most recent call last):
    ragged.RaggedError: 'I-LOC' at sequence 0, item 3 begins a span, which takes a B tag
    >>> rg.tags_to_spans([["B-PER", "I-PER", "O", "I-LOC"]], strict="drop").labels.tolist()
    [['PER']]
    """
    if isinstance(strict, str) and strict != "drop":
        raise RaggedError(f"strict must be False, True or 'drop', not {strict!r}")
    if scheme not in (None, "BIO", "BIOES", "BILOU"):
        raise RaggedError(f"scheme must be 'BIO', 'BIOES' or 'BILOU', not {scheme!r}")
    values, lod = parts_of(as_tensor(tags, "tags", ("",)))
    numbers, distinct = _numbered_text(values, lod, "tags")
    names, *tables = _parse(distinct, numbers, lod)
    labels, opens, closes = (CPU.take(table, numbers) for table in tables)

    # Whether a span must end before each item, and after the last.
    breaks = np.ones(len(labels) + 1, bool)
    breaks[1:-1] = (labels[1:] != labels[:-1]) | opens[1:] | closes[:-1]
    offsets, is_inside = lod.offsets(), labels != _OUTSIDE
    breaks[offsets] = True
    (firsts,), (lasts,) = (breaks[:-1] & is_inside).nonzero(), (breaks[1:] & is_inside).nonzero()
    if strict:
        must_close = closes.any() if scheme is None else scheme != "BIO"
        is_opened, is_closed = opens[firsts], closes[lasts] | (not must_close)
        if strict != "drop":
            _refuse_ill_formed(values, lod, firsts[~is_opened], lasts[~is_closed])
        firsts, lasts = firsts[is_opened & is_closed], lasts[is_opened & is_closed]

    level = Segments(firsts.searchsorted(offsets))
    origins, found = CPU.repeat(offsets[:-1], level), with_innermost(lod, level)
    parts = firsts - origins, lasts + 1 - origins, CPU.take(names, labels[firsts].astype(np.int64))
    return Spans(*(trusted_tensor(part, found) for part in parts))


def _numbered_text(values: Any, lod: LoD, name: str) -> tuple[Integers, list[str]]:
    if values.ndim != 1 or (dtype_of(values).kind not in "TUO" and len(values)):
        raise TypeError(
            f"{name} must be single strings, not {values.dtype} with item shape "
            f"{tuple(values.shape[1:])}; take(names, ids) gives the names of ids"
        )
    numbers, distinct = numbered(values if len(values) else np.empty(0))
    for number, text in enumerate(distinct):
        if not isinstance(text, str):
            raise TypeError(f"{text!r} at {_first_with(number, numbers, lod)} is not a string")
    return numbers, distinct


def _first_with(number: int, numbers: Integers, lod: LoD) -> str:
    return describe_at(lod, lod.depth, int(np.argmax(numbers == number)))


def _parse(tags: list[str], numbers: Integers, lod: LoD) -> tuple[HostArray, ...]:
    """The labels, and for each tag the number of its label and whether it opens and closes."""
    names: dict[str, int] = {}
    labels = []
    for number, tag in enumerate(tags):
        prefix, _, label = tag.partition("-")
        if tag != "O" and (len(prefix) != 1 or prefix not in _PREFIXES):
            raise RaggedError(
                f"{tag!r} at {_first_with(number, numbers, lod)} is not a tag: it must be 'O', or "
                "one of B, I, E, S, L and U, then '-' and a label"
            )
        labels.append(_OUTSIDE if tag == "O" else names.setdefault(label or _NO_LABEL, len(names)))
    return (
        np.array(list(names), "T"),
        np.array(labels, np.int32),
        np.array([tag[0] in _OPENING for tag in tags], bool),
        np.array([tag[0] in _CLOSING for tag in tags], bool),
    )


def _refuse_ill_formed(tags: HostArray, lod: LoD, unopened: Integers, unclosed: Integers) -> None:
    faults = [(item, "begins a span, which takes a B tag") for item in unopened[:1]]
    faults += [(item, "ends a span, which here takes an E or L tag") for item in unclosed[:1]]
    if faults:
        item, fault = min(faults)
        raise RaggedError(f"{str(tags[item])!r} at {describe_at(lod, lod.depth, item)} {fault}")


def spans_to_tags(
    starts: TensorLike, stops: TensorLike, labels: TensorLike, like: TensorLike | LoD
) -> RaggedTensor:
    """A BIO tag for each item of `like`. It undoes `tags_to_spans`.

    The spans may come in any order. Those that overlap or are empty are refused, since tags cannot
    show them.

    >>> words = [["New", "York", "sleeps"], ["No"]]
    >>> rg.spans_to_tags([[0], []], [[2], []], [["LOC"], []], words).tolist()
    [['B-LOC', 'I-LOC', 'O'], ['O']]
    """
    lod = as_lod(like)
    firsts, spans, listed = locate_spans(lod, "like", starts, stops)
    values, their_lod = parts_of(as_tensor_like(labels, "labels", lod))
    check_same_structure(listed, their_lod, ("starts", "labels"))
    numbers, names = _numbered_text(values, listed, "labels")
    if spans.has_empty:
        raise RaggedError(f"{_name(listed, spans.empties[0])} is empty, and has no item to tag")

    # Label n has the tags numbered 2n + 1 and 2n + 2.
    tags = np.array(["O", *(f"{prefix}-{name}" for name in names for prefix in "BI")], "T")
    codes, opening = np.zeros(lod.num_items, np.int64), 2 * numbers + 1
    CPU.put_ranges(codes, firsts, CPU.repeat(opening + 1, spans), spans)
    codes[firsts] = opening
    if np.count_nonzero(codes) != spans.total:
        raise _overlap(listed, firsts, firsts + spans.lengths, lod)
    return trusted_tensor(CPU.take(tags, codes), named_after(lod, lod, listed))


def _name(listed: LoD, span: int) -> str:
    sequence, number = path_of(span, [innermost(listed)])
    return f"span {number} of {describe_at(listed, listed.depth - 1, sequence)}"


def _overlap(listed: LoD, firsts: Integers, ends: Integers, lod: LoD) -> RaggedError:
    order = firsts.argsort(stable=True)
    at = int(np.argmax(firsts[order[1:]] < ends[order[:-1]]))
    earlier, later = order[at], order[at + 1]
    return RaggedError(
        f"{_name(listed, later)} overlaps span {path_at(listed, listed.depth, earlier)[-1]} at "
        f"item {path_at(lod, lod.depth, firsts[later])[-1]}, and an item can have only one tag"
    )
