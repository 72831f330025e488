"""JSON Lines, and JSON files that are one array of records."""

from collections.abc import Iterator

from ragged._io.jsonl.block import JsonBlock
from ragged._io.jsonl.layouts import as_lines
from ragged._io.jsonl.reading import scan_all
from ragged._io.jsonl.text import pieces_of, share_read
from ragged._io.records.blocks import Shard


def blocks(
    shard: Shard, columns: list[str] | None, whole: bool
) -> Iterator[tuple[JsonBlock, float]]:
    with open(shard.path, "rb") as file:
        is_array, texts = as_lines(pieces_of(file, whole), may_be_array=shard.extension == ".json")
        unit, first = ("row", 0) if is_array else ("line", 1)
        with_shares = ((text, share_read(file)) for text in texts)
        for scanned, records, share in scan_all(with_shares, columns, unit, first):
            kept = scanned._replace(text=[]) if whole else scanned
            yield JsonBlock(kept, shard.name, unit, records), share


def schema_of(path: str, columns: list[str] | None) -> None:
    return None
