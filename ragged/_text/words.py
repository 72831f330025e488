"""Groups a tokenizer's pieces into words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ragged._backend import backend_of, is_array, using
from ragged._backend.dtypes import INT64, OBJECT
from ragged._convert.casting import array_of
from ragged._core import without_nones
from ragged._errors import AlignmentError, RaggedError, counted
from ragged._lod import LoD, describe_at
from ragged._lod.alignment import check_batch_sizes, check_levels
from ragged._lod.parsing import one_level_of
from ragged._ops.operands import TensorLike, one_level
from ragged._tensor.construct import from_lengths, tensor
from ragged._tensor.tensor import RaggedTensor
from ragged._types import LISTS, Array, Integers, IntegersLike


def from_word_ids(
    pieces: TensorLike | Array, word_ids: Any, word_counts: IntegersLike
) -> RaggedTensor:
    """Groups per-piece data by word, into levels named ("sent", "word").

    `pieces` has depth 1, or is a padded `(batch, length, ...)` array such as hidden states.
    `word_ids` is what a fast Hugging Face tokenizer returned, or its encodings; a pair of sentences
    is refused. Or it has one id per piece, with None or -1 for a piece to drop. `word_counts` says
    how many words each sentence has, so that those with no pieces stay, as empty sequences.

    >>> pieces = [["[CLS]", "a", "play", "##ing", "[SEP]"]]
    >>> rg.from_word_ids(pieces, [[None, 0, 2, 2, None]], [4]).tolist()
    [[['a'], [], ['play', '##ing'], []]]
    """
    x = _as_pieces(pieces)
    encodings = _encodings_in(word_ids)
    if encodings is not None:
        word_ids = _word_ids_of(encodings)
    given = tensor(word_ids, OBJECT, depth=1, names=["sent"])
    words = LoD.from_lengths(one_level_of(word_counts, "word_counts"), names=["sent"])
    check_levels(x.lod, given.lod, ("pieces", "word_ids"))
    check_batch_sizes(len(x), len(words), ("pieces", "word_counts"))
    if given.values.ndim != 1:
        raise AlignmentError("word_ids must have one id, or None, for each piece")

    kept, listed = without_nones(given.values.tolist())
    ids = array_of(listed, INT64, lambda i: describe_at(given.lod, 1, kept[i]))
    (numbers,) = (ids != -1).nonzero()
    kept, ids = kept[numbers], ids[numbers]
    sentences = np.arange(len(x)).repeat(given.lod.lengths())[kept]
    _check_ids(ids, sentences, kept, words.lengths(), given.lod)
    if encodings is None:
        _check_no_leap(ids, sentences, kept, kept - numbers, given.lod)
    lengths = np.bincount(words.offsets()[sentences] + ids, minlength=words.num_items)
    values = backend_of(x.values).rows_at(x.values, kept)
    return from_lengths(values, [words.lengths(), lengths], names=("sent", "word"))


def _encodings_in(given: Any) -> Sequence[Any] | None:
    """Those of the `tokenizers` library, if that is what the word ids were given as."""
    if hasattr(given, "encodings"):
        if given.encodings is None:
            raise TypeError("these encodings have no word ids; they take a fast tokenizer")
        return list(given.encodings)
    is_listed = isinstance(given, LISTS) and given and hasattr(given[0], "sequence_ids")
    return given if is_listed else None


def _word_ids_of(encodings: Sequence[Any]) -> list[list[int | None]]:
    for number, encoding in enumerate(encodings):
        if 1 in encoding.sequence_ids:
            raise RaggedError(
                f"sent {number} is a pair of sentences, each with word ids of its own. Pass the "
                "word ids, with None wherever sequence_ids shows the sentence that you do not want"
            )
    return [encoding.word_ids for encoding in encodings]


def _as_pieces(pieces: Any) -> RaggedTensor:
    if is_array(pieces) and pieces.ndim >= 2:
        count, length, *item_shape = pieces.shape
        with using(pieces):
            return from_lengths(pieces.reshape(count * length, *item_shape), np.full(count, length))
    is_list = isinstance(pieces, LISTS)
    return one_level(tensor(pieces, depth=1) if is_list else pieces, "pieces")


def _check_ids(
    ids: Integers, sentences: Integers, places: Integers, counts: Integers, lod: LoD
) -> None:
    """Requires word ids that are in range and never go back. `places` are their flat indices."""
    unknown = (ids < 0) | (ids >= counts[sentences])
    if unknown.any():
        i = unknown.argmax()
        raise RaggedError(
            f"the word id {ids[i]} at {describe_at(lod, 1, places[i])} is out of range: "
            f"word_counts gives that sentence {counted(counts[sentences[i]], 'word')}"
        )
    # After a first sentence of one word, the ids of a pair resume at 0 without going back.
    goes_back = (ids[1:] < ids[:-1]) | ((ids[1:] == ids[:-1]) & (places[1:] - places[:-1] > 1))
    restarts = goes_back & (sentences[1:] == sentences[:-1])
    if restarts.any():
        i = restarts.argmax() + 1
        raise RaggedError(
            f"the word ids restart at {describe_at(lod, 1, places[i])}, from {ids[i - 1]} to "
            f"{ids[i]}. For a sentence pair, set one's ids to None, or number the words straight "
            "through"
        )


def _check_no_leap(
    ids: Integers, sentences: Integers, places: Integers, nones_before: Integers, lod: LoD
) -> None:
    """Refuses what a pair of sentences looks like once the second has lost its first words.

    That is a None, after which more words are missing than pieces were dropped.
    """
    leaps = (ids[1:] - ids[:-1] > places[1:] - places[:-1]) & (nones_before[1:] > nones_before[:-1])
    leaps &= sentences[1:] == sentences[:-1]
    if leaps.any():
        i = leaps.argmax() + 1
        raise RaggedError(
            f"the word ids leap from {ids[i - 1]} to {ids[i]} across a None at "
            f"{describe_at(lod, 1, places[i])}, as those of a truncated pair do. For a pair, set "
            "one's ids to None; within one sentence, drop the pieces with -1"
        )
