"""Finds the files of data that a folder or a glob stands for."""

import errno
import glob
import json
import os
import re
from collections import deque
from collections.abc import Iterable
from fnmatch import fnmatch
from functools import cache
from itertools import filterfalse, takewhile
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from ragged._errors import RaggedError

_WILDCARD = re.compile(r"[*?[]")
# Spark starts the names of its markers and drafts with an underscore.
_HIDDEN = (".", "_")
# A table that keeps such a log leaves the files of rows that were removed beside the others.
_LOGS = {
    "_delta_log": ("a Delta table", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    "metadata/[v0-9]*.metadata.json*": ("an Iceberg table", "pyiceberg's table.scan().to_arrow()"),
    ".hoodie": ("a Hudi table", 'spark.read.format("hudi").load(path).toArrow()'),
    "_spark_metadata": ("the output of a Spark stream", "spark.read.load(path).toArrow()"),
}
_DATASETS_INFO = "dataset_info.json"


class Listing(NamedTuple):
    """The `files` in order, and those that `datasets` does not count as data, under `root`."""

    root: str
    files: list[str]
    unlisted: list[str]


def listing_of(path: str) -> Listing | None:
    """None if the path is neither a folder nor a glob."""
    if os.path.isdir(path):
        root, found = path, _files_of([path])
    elif not os.path.lexists(path) and _WILDCARD.search(path):
        matches = sorted(glob.glob(path, recursive=True))
        if not matches:
            raise FileNotFoundError(errno.ENOENT, "No file matches", path)
        root = str(PurePath(*takewhile(lambda p: not _WILDCARD.search(p), PurePath(path).parts)))
        found = _files_of(match for match in matches if not _is_hidden_from(path, match))
    else:
        return None
    _refuse_tables_with_logs({os.path.dirname(file) for file in found})
    manifest_of = cache(_manifest_of)

    def sort_key(file: str) -> str | None:
        folder, parts = root, []
        for name in PurePath(os.path.relpath(file, root)).parts:
            manifest = manifest_of(folder)
            if manifest is not None and name not in manifest:
                return None
            parts.append(name if manifest is None else f"{manifest[name]:09}")
            folder = os.path.join(folder, name)
        # Windows' backslash sorts after digits and capitals, which would give it another order.
        return "/".join(parts).replace(os.sep, "/")

    keys = {file: sort_key(file) for file in sorted(found)}
    listed = sorted((key, file) for file, key in keys.items() if key is not None)
    if not listed and root != path:  # a glob that asks for just those others
        return Listing(root, list(keys), [])
    return Listing(root, [file for _, file in listed], [f for f in keys if keys[f] is None])


def _files_of(paths: Iterable[str]) -> list[str]:
    """With those in the folders. Each is taken once, whatever links lead to it."""
    pending = deque(paths)
    found: dict[str, str | None] = {}
    while pending:
        path = pending.popleft()
        is_folder, (parent, name) = os.path.isdir(path), os.path.split(path)
        key = os.path.realpath(path) if is_folder else os.path.join(os.path.realpath(parent), name)
        if key not in found:
            found[key] = None if is_folder else path
            names = sorted(os.listdir(path)) if is_folder else ()
            pending += filterfalse(_is_hidden, (os.path.join(path, name) for name in names))
    return list(filter(None, found.values()))


def _is_hidden(path: str | PurePath) -> bool:
    name = os.path.basename(path)
    if name.startswith("_") and "=" in name:
        return not os.path.isdir(path)  # a folder of that name is a partition
    return name.startswith(_HIDDEN)


def _is_hidden_from(pattern: str, match: str) -> bool:
    """A hidden name matches only a part of the pattern that starts as it does."""
    spelt_out = [part for part in PurePath(pattern).parts if part.startswith(_HIDDEN)]
    return any(
        _is_hidden(path) and not any(fnmatch(path.name, given) for given in spelt_out)
        for path in (PurePath(match), *PurePath(match).parents)
        if path.name
    )


def _refuse_tables_with_logs(folders: Iterable[str]) -> None:
    """A glob or a partition may lie anywhere within the table's own folder."""
    resolved = [Path(folder).resolve() for folder in folders]
    for folder in sorted({each for path in resolved for each in (path, *path.parents)}):
        for log, (table, reader) in _LOGS.items():
            if glob.glob(os.path.join(glob.escape(str(folder)), log)):
                raise RaggedError(
                    f"{folder} is {table}, and only its log says which rows are in it; give "
                    f"from_arrow the result of {reader}"
                )


def _manifest_of(folder: str) -> dict[str, int] | None:
    """The shards or splits that `datasets` has in a folder of its own, and the place of each.

    It leaves its caches there too, and whatever an earlier save wrote.
    """
    names = sorted(os.listdir(folder))
    arrows = [name for name in names if name.endswith(".arrow")]
    state = _json_in(folder, "state.json") if arrows or _DATASETS_INFO in names else {}
    if state.get("_indices_data_files"):
        raise _needs_datasets(folder, "its rows are picked by a file of indices")
    if "_data_files" in state:
        listed = [shard["filename"] for shard in state["_data_files"]]
    elif "splits" in (of_splits := _json_in(folder, "dataset_dict.json")):
        listed = of_splits["splits"]
    elif arrows and _DATASETS_INFO in names:  # the cache of `load_dataset`
        info = _json_in(folder, _DATASETS_INFO)
        stems = [f"{info.get('dataset_name')}-{split}" for split in info.get("splits") or ()]
        shards = [re.compile(rf"{re.escape(stem)}(-\d+-of-\d+)?\.arrow") for stem in stems]
        listed = [name for shard in shards for name in arrows if shard.fullmatch(name)]
        if not listed:
            raise _needs_datasets(folder, "no state.json says which of its files are the data")
    else:
        return None
    if missing := [name for name in listed if name not in names]:
        raise RaggedError(f"{folder}: {missing[0]!r} is part of this dataset, but is not there")
    return {name: place for place, name in enumerate(listed)}


def _json_in(folder: str, name: str) -> dict[str, Any]:
    """The object in that file. If there is none, a file of that name is the user's own data."""
    try:
        found = json.loads(Path(folder, name).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def _needs_datasets(folder: str, reason: str) -> RaggedError:
    return RaggedError(
        f"{folder} was written by datasets, but {reason}; open it with that library, and give the "
        "dataset to from_arrow"
    )
