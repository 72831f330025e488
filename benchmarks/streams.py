"""The time and peak memory of what streams files, each in a process of its own. Needs Linux."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.json
import pyarrow.parquet

import ragged as rg
from benchmarks.files import chat_lines

_SIZE = 5_000_000
_CHECK = "from ragged._cli import main; main(['check', path])"
_BATCHES = "for batch in rg.iter_batches(path, 32): pass"
_WRITER = """
with rg.Writer(path + ".copy." + path.split(".")[-1]) as writer:
    for batch in rg.iter_batches(path, 1000): writer.write(batch)
"""
_THREE_RULES = {
    "ids": """length={"input_ids": (1, 4096)}, rules={
        "ids are in the vocabulary": lambda r: r["input_ids"] < 49152,
        "something is learnt": lambda r: rg.any(r["labels"] != -100),
    }""",
    "chat": """allow={"messages.role": ["user", "assistant"]}, rules={
        "it ends well": lambda r: rg.last(r["messages.role"] == "assistant", empty=False),
        "no message is empty": lambda r: r["messages.content"] != "",
    }""",
}
# Unlike ru_maxrss, VmHWM does not start from the parent's.
_SCRIPT = """
import sys, time, ragged as rg
path, start = sys.argv[1], time.perf_counter()
{}
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def _measured(code: str, path: Path) -> tuple[float, float]:
    """Seconds and megabytes, each the least of three runs."""
    command = [sys.executable, "-c", _SCRIPT.format(code), str(path)]
    runs = [subprocess.check_output(command).split()[-2:] for _ in range(3)]
    return min(float(run[0]) for run in runs), min(int(run[1]) for run in runs) / 1e3


def _growth(folder: Path, text: bytes) -> None:
    for copies in (10, 100):
        Path(folder, f"{copies}.jsonl").write_bytes(text * copies)
        table = pyarrow.json.read_json(folder / f"{copies}.jsonl")
        pyarrow.parquet.write_table(
            table, folder / f"{copies}.parquet", row_group_size=20_000, use_dictionary=False
        )
    print("\n| call | file | 50 MB of chat: s | MB | ten times that: s | MB | ratio of MB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, code in (("check", _CHECK), ("iter_batches", _BATCHES), ("Writer", _WRITER)):
        for suffix in ("jsonl", "parquet"):
            small, large = (_measured(code, folder / f"{n}.{suffix}") for n in (10, 100))
            cells = " | ".join(f"{time:.2f} | {memory:.0f}" for time, memory in (small, large))
            print(f"| `{name}` | .{suffix} | {cells} | {large[1] / small[1]:.2f} |", flush=True)


def _faults(folder: Path, text: bytes) -> None:
    path, times = folder / "x.jsonl", []
    spoilt = {
        "clean": text,
        "a null in every record": text.replace(b'"labels": [', b'"labels": [null, '),
        "a wrong type in every record": text.replace(b'"role": "user"', b'"role": 100000'),
        "every line cut short": text.replace(b"]}\n", b"\n"),
    }
    print("\n| `check` of 100 MB of chat | s | ratio to clean |\n|---|--:|--:|")
    for name, data in spoilt.items():
        path.write_bytes(data * 20)
        times.append(_measured(_CHECK, path)[0])
        print(f"| {name} | {times[-1]:.2f} | {times[-1] / times[0]:.2f} |", flush=True)


def _tokenized_lines(size: int) -> bytes:
    """About `size` bytes of ids and labels, 200 of each to a record."""
    rng = np.random.default_rng(0)
    lengths = 1 + rng.geometric(1 / 200, size // 2600)
    ids = rg.from_lengths(rng.integers(0, 49152, lengths.sum()), lengths)
    labels = rg.where(rg.positions(ids) < (lengths // 2)[:, None], -100, ids)
    records = rg.Records(input_ids=ids, labels=labels).tolist()
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def _rules(folder: Path, chat: bytes) -> None:
    print("\n| `rg.check` of | file | alone: s | MB | with three rules: s | MB | ratio |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, text in (("ids", _tokenized_lines(_SIZE)), ("chat", chat)):
        for copies in (10, 100):
            (path := folder / "x.jsonl").write_bytes(text * copies)
            rg.save(path.with_suffix(".parquet"), rg.load(path))
            for each in (path, path.with_suffix(".parquet")):
                alone, ruled = (
                    _measured(f"assert rg.check(path, {options})", each)
                    for options in ("", _THREE_RULES[name])
                )
                cells = " | ".join(f"{time:.2f} | {memory:.0f}" for time, memory in (alone, ruled))
                label = f"{len(text) * copies / 1e6:.0f} MB of {name} | {each.suffix}"
                print(f"| {label} | {cells} | {alone[0] / ruled[0]:.2f}x |", flush=True)


def report() -> None:
    text = chat_lines(20, _SIZE)
    with tempfile.TemporaryDirectory() as folder:
        _growth(Path(folder), text)
        _faults(Path(folder), text)
        _rules(Path(folder), text)
