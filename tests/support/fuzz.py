"""Targets for a coverage-guided fuzzer: `.ci/fuzz TARGET` runs one.

Each takes any bytes. It must get one of our errors, or else the result that plain Python gives.
"""

import io
import json
import math
import os
import re
import sys
import tempfile
from codecs import BOM_UTF8
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from itertools import accumulate
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    import atheris

with atheris.instrument_imports(include=["ragged"]) if __name__ == "__main__" else nullcontext():
    import ragged as rg
    import ragged.paddle
    from ragged._cli import main
    from ragged._io.jsonl import text as json_text

from ragged._io.jsonl.values import MOST_NESTING, Values, scan
from ragged._io.records.kinds import Kind
from tests.support.records import names_in, value_at

SCALARS = [
    *(0, 1, 2, 3, 5, -1, 255, 2**31, 2**53 + 1, 2**62, 2**63 - 1, 2**63, 2**64, -(2**63), 10**400),
    *(0.5, 1.0, 1e300, math.inf, True, False, None, "", "a", "b" * 20, "\ud800", b"a\0", 1j),
    *(np.float32(0.5), np.int8(-1), np.uint64(2**63), np.bool_(1), np.array(3), range(2)),
]
DTYPES = [None, None, None, "i8", "u1", "u8", "f2", "f8", "?", "T", "O", "c16"]


def draw_nested(source, depth=0):
    """Lists, tuples, arrays and scalars, as the bytes of an iterator direct."""
    kind, size = divmod(next(source, 255), 8)
    if kind < 12 and depth < 80:
        children = [draw_nested(source, depth + 1) for _ in range(size)]
        return tuple(children) if kind == 0 else children
    if kind < 14:
        dtype = np.dtype(["i8", "u8", "f4", "?", ">i4", "u1"][next(source, 0) % 6])
        values = np.array([next(source, 0) - 2 for _ in range(size)]).astype(dtype)
        return values.reshape(-1, 1) if kind == 13 else values
    return size if kind < 26 else SCALARS[next(source, 0) % len(SCALARS)]


def plain(node):
    node = node.tolist() if isinstance(node, np.ndarray | np.generic) else node
    return [plain(child) for child in node] if isinstance(node, list | tuple | range) else node


def nested_lists(data):
    source = iter(data)
    dtype, depth = DTYPES[next(source, 0) % len(DTYPES)], next(source, 0) % 8 - 4
    nested = draw_nested(source)
    try:
        x = rg.tensor(nested, dtype, depth=depth if depth > 0 else None)
    except (rg.RaggedError, TypeError) as error:
        assert was_raised_by_us(error)
        return
    assert rg.is_valid(x.values, offsets=[x.lod.offsets(i) for i in range(x.depth)])
    assert plain(x.tolist()) == plain(nested)


def was_raised_by_us(error):
    frame = error.__traceback__
    while frame.tb_next:
        frame = frame.tb_next
    lines = Path(frame.tb_frame.f_code.co_filename).read_text(encoding="utf-8").splitlines()
    return "raise" in lines[frame.tb_lineno - 1]


def offsets(data):
    source = iter(data)
    kind, items = divmod(next(source, 0) % 32, 16)
    given = draw_nested(source)
    levels = plain(given)
    is_nested = isinstance(given, list | tuple) and levels and isinstance(levels[0], list)
    levels = levels if is_nested else [levels]
    expected = all(isinstance(x, list) and all(type(n) is int for n in x) for x in levels)
    if expected:
        ends = [[0, *accumulate(level)] for level in levels] if kind else levels
        counts = [len(level) - 1 for level in ends[1:]] + [items]
        expected = all(
            level[:1] == [0] and level == sorted(level) and level[-1] == count
            for level, count in zip(ends, counts, strict=True)
        )
    parts = given if is_nested else [given]
    expected &= all(getattr(part, "ndim", 1) == 1 for part in parts)
    build = rg.from_lengths if kind else rg.from_offsets
    try:
        x = build(np.ones(items), given)
    except rg.LoDError as error:
        assert error.problems
        assert not expected
    else:
        assert expected
        assert np.sum(rg.sum(x, 0)) == items


def in_file(data, suffix, read):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"x{suffix}").write_bytes(data)
        return read(Path(folder, f"x{suffix}"))


def paddle_files(data):
    try:
        x = in_file(data, ".bin", rg.paddle.load)
    except rg.RaggedError:
        return
    values = getattr(x, "values", x)
    assert data.endswith(values.tobytes())
    if values is not x:
        assert rg.is_valid(values, offsets=[x.lod.offsets(i) for i in range(x.depth)])


def spoilt_records(rng):
    """Sound records, with a few values and bytes changed at random."""
    scalars = [
        *SCALARS[:18],
        True,
        None,
        "",
        "a\u00e9\n\U0001f600" * 5,
        "\ud800",
        [],
        {},
        [1],
        {"c": 1},
    ]

    def spoilt(value):
        if rng.random() < 0.02:
            return rng.choice(scalars)
        if isinstance(value, dict):
            return {key: spoilt(inner) for key, inner in value.items() if rng.random() > 0.02}
        return list(map(spoilt, value)) if isinstance(value, list) else value

    record = {"a": [{"b": "x", "c": [0.5, 1]}, {"b": "", "c": []}], "b": [0, 2], "t": [[0, "y"]]}
    lines = (json.dumps(spoilt(record), ensure_ascii=rng.random() < 0.5) for _ in range(3))
    data = bytearray("\n".join(lines).encode(errors="surrogatepass"))
    while rng.random() < 0.3:
        data[rng.randrange(len(data))] = rng.choice(b'{}[]",:\\\r\n 0ae-.\xc3')
    return bytes(data)


def json_scanner(data):
    """The native scanner alone, which is hundreds of times quicker than a whole reading."""
    lines = [line.removeprefix(BOM_UTF8) for line in data.splitlines()]
    expected = {n: parsed(line) for n, line in enumerate(lines) if line.strip(b" \t")}
    for columns in (None, ["a", "b.c"]):
        root, numbers, *_ = scan([data], columns)
        assert numbers.tolist() == list(expected)
        for found, record in zip(rebuilt(root), expected.values(), strict=True):
            if data.count(b"[") + data.count(b"{") <= MOST_NESTING:
                assert (found is None) == (record is None)
                assert columns or same(found, record)


def parsed(line):
    """None if it is no record. The first value of a key counts."""

    def number(text):
        value = float(text)
        is_lost = math.isinf(value) or (not value and text.lower().split("e")[0].strip("-0."))
        return text if is_lost else value

    def integer(text):
        is_held = -(2**63) <= int(text) < 2**64 or number(text) == int(text)
        return int(text) if is_held else text

    hooks = {"parse_int": integer, "parse_float": number}
    try:
        record = json.loads(line.decode(), object_pairs_hook=lambda p: dict(p[::-1]), **hooks)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def rebuilt(node):
    if node is None:
        return []
    values, elements, found = (
        Values((), len(node.kinds), node, node.text),
        rebuilt(node.elements()),
        [],
    )
    for index, kind in enumerate(node.kinds.tolist()):
        if kind == Kind.LIST:
            found.append(elements[slice(*values.level.offsets[index : index + 2])])
        elif kind == Kind.OBJECT:
            found.append({})
        else:
            found.append(None if kind == Kind.BROKEN else values.as_python(index))
    keys = node.keys()
    for key in keys:
        member = node.member(key)
        for owner, value in zip(member.owners, rebuilt(member), strict=True):
            found[owner][key] = value
    return found


def json_lines(data):
    json_text.BLOCK_SIZE = 1 if len(data) % 2 else 1 << 20
    in_file(data, ".json", lambda path: read_json(path, data, None if len(data) % 3 else ["a"]))


def read_json(path, data, columns):
    report = command("check", path, *(["--fields", *columns] if columns else []))
    command(*(["describe"] if len(data) % 5 else ["check", "--values=a", "--offsets=b"]), path)
    fields, with_gaps = (loaded(path, columns, nulls) for nulls in ("error", "empty"))
    assert report["ok"] == (fields is not None)
    if with_gaps is None or json.detect_encoding(data)[:5] != "utf-8" or data[:1] in b"\x1f(P":
        return
    lines = [line.removeprefix(BOM_UTF8) for line in data.removeprefix(BOM_UTF8).splitlines()]
    if b"".join(lines).lstrip().startswith(b"["):
        records = json.loads(data.decode("utf-8-sig"))
    else:
        records, text = [], b"\n".join(lines).decode()
        while text := text.lstrip(" \t\n"):
            record, end = json.JSONDecoder().raw_decode(text)
            records, text = [*records, record], text[end:]
    if b"." in b"".join(re.findall(rb'"[^"]*"', data)) or b"\\" in data:
        with_gaps = {name: x for name, x in with_gaps.items() if "." not in name}
    elif columns is None:  # nothing is lost
        assert all(name in with_gaps or f"{name}.0" in with_gaps for name in names_in(records))
    for name, x in with_gaps.items():
        expected = [value_at(r, name.split("."), getattr(x, "depth", 0)) for r in records]
        assert same(x.tolist(), expected)


def command(*arguments):
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()):
        main([*map(str, arguments), "--json"])
    return json.loads(output.getvalue())


def loaded(path, columns, nulls):
    try:
        return rg.load(path, columns, nulls=nulls)
    except rg.RaggedError:
        return None


def same(a, b):
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    return a == b or (a != a and b != b)


TARGETS = {f.__name__: f for f in (nested_lists, offsets, paddle_files, json_scanner, json_lines)}

if __name__ == "__main__":
    atheris.Setup(sys.argv, TARGETS[os.environ["TARGET"]])
    atheris.Fuzz()
