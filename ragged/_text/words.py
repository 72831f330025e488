"""Groups a tokenizer's pieces into words."""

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
    pieces: TensorLike | Array, word_ids: TensorLike, word_counts: IntegersLike
) -> RaggedTensor:
    """Groups per-piece data by word, into levels named ("sent", "word").

    `pieces` has depth 1, or is a padded `(batch, length, ...)` array such as hidden states.
    `word_ids` has one id per piece, or None or -1 for a piece to drop. `word_counts` says how many
    words each sentence has, so that those with no pieces stay, as empty sequences.

    >>> pieces = [["[CLS]", "a", "play", "##ing", "[SEP]"]]
    >>> rg.from_word_ids(pieces, [[None, 0, 2, 2, None]], [4]).tolist()
    [[['a'], [], ['play', '##ing'], []]]
    """
    x = _as_pieces(pieces)
    given = tensor(word_ids, OBJECT, depth=1, names=["sent"])
    words = LoD.from_lengths(one_level_of(word_counts, "word_counts"), names=["sent"])
    check_levels(x.lod, given.lod, ("pieces", "word_ids"))
    check_batch_sizes(len(x), len(words), ("pieces", "word_counts"))
    if given.values.ndim != 1:
        raise AlignmentError("word_ids must have one id, or None, for each piece")

    kept, listed = without_nones(given.values.tolist())
    ids = array_of(listed, INT64, lambda i: describe_at(given.lod, 1, kept[i]))
    is_word = ids != -1
    kept, ids = kept[is_word], ids[is_word]
    sentences = np.arange(len(x)).repeat(given.lod.lengths())[kept]
    _check_ids(ids, sentences, kept, words.lengths(), given.lod)
    lengths = np.bincount(words.offsets()[sentences] + ids, minlength=words.num_items)
    values = backend_of(x.values).rows_at(x.values, kept)
    return from_lengths(values, [words.lengths(), lengths], names=("sent", "word"))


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
