import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given

import ragged as rg
from ragged._cli import main
from ragged._io.arrow import files as arrow_files
from ragged._io.jsonl import text as json_text
from tests.support.strategies import lods, seeds

COMMAND = [sys.executable, "-m", "ragged"]
ALIGNED = ["--aligned", "tokens", "labels"]
RECORDS = [
    {"tokens": [["a"], ["b", "c"]], "labels": [[0], [1, 2]]},
    {"tokens": [["a"], ["b", "c"]], "labels": [[0], [1]]},
    {"tokens": [], "labels": [[0]]},
    {"tokens": [["a"]], "labels": [[None]]},
    {"tokens": [["a"]], "labels": [[3]]},
]


@pytest.fixture
def run(capsys):
    def run(*arguments):
        code = main(list(map(str, arguments)))
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture(params=["jsonl", "arrow", "arrows", "parquet"])
def write(request, tmp_path, monkeypatch):
    """Writes records as another program would, to be read in tiny chunks."""
    monkeypatch.setattr(json_text, "BLOCK_SIZE", 70)
    monkeypatch.setattr(arrow_files, "_ROWS_PER_CHUNK", 2)
    path = tmp_path / f"x.{request.param}"

    def write(records):
        if request.param == "jsonl":
            path.write_text("".join(json.dumps(record) + "\n" for record in records))
            return path
        table = pa.Table.from_pylist(records)
        if request.param == "parquet":
            pq.write_table(table, path, row_group_size=3)
        else:
            new = pa.ipc.new_file if request.param == "arrow" else pa.ipc.new_stream
            with new(path, table.schema) as writer:
                writer.write_table(table, 3)
        return path

    write.unit, write.first = ("line", 1) if request.param == "jsonl" else ("row", 0)
    return write


def test_check_names_each_bad_record(run, write):
    code, output = run("check", write(RECORDS), *ALIGNED)
    assert (code, output.splitlines()) == (
        1,
        [
            f"{write.unit} {write.first + 1}, labels[1]: length 1, but tokens has 2",
            f"{write.unit} {write.first + 2}, labels: length 1, but tokens has 0",
            f"{write.unit} {write.first + 3}, labels[0][0]: null in place of a value; "
            "--optional labels allows it",
            "3 of 5 records have faults",
        ],
    )
    assert run("check", write(RECORDS[::4]), *ALIGNED) == (0, "2 records, no faults\n")


def test_the_list_is_capped_but_not_the_total(run, write):
    path = write(RECORDS * 10)
    assert run("check", path, *ALIGNED)[1].splitlines()[20:] == [
        "... and 10 more; --limit lists them",
        "30 of 50 records have faults",
    ]
    fault = {"field": "labels", "path": [1], "reason": "length 1, but tokens has 2"}
    assert json.loads(run("check", path, *ALIGNED, "--json", "--limit", 1)[1]) == {
        "ok": False,
        "records": 50,
        "bad_records": 30,
        "faults": [{write.unit: write.first + 1} | fault],
    }


@given(lod=lods(max_depth=3), seed=seeds)
def test_check_agrees_with_check_aligned(run, write, lod, seed):
    rng = np.random.default_rng(seed)
    x = rg.RaggedTensor(np.zeros(lod.num_items, int), lod)
    fewer = x[x.with_values(rng.random(lod.num_items) > 0.01)]
    sums = rg.sum(x[:, : rng.integers(2, 4)])
    names = ["sums", "x", "fewer"]
    rows = zip(sums.tolist(), x.tolist(), fewer.tolist(), strict=True)
    records = [dict(zip(names, row, strict=True)) for row in rows]
    expected = []
    for number, record in enumerate(records, write.first):
        try:
            rg.check_aligned(**{name: [value] for name, value in record.items()})
        except rg.AlignmentError:
            expected.append(number)
    if records:
        output = run("check", write(records), "--aligned", *names, "--json", "--limit", 99)[1]
        report = json.loads(output.splitlines()[0])  # a warning about `sums` may follow
        assert [fault[write.unit] for fault in report["faults"]] == expected


def test_check_goes_on_past_broken_lines(run, tmp_path):
    path = tmp_path / "x.jsonl"
    good = b'{"tokens": ["a"], "labels": [{"tag": 1}], "other": null}\n'
    path.write_bytes(b'{"tokens": ["a\n\xff\n{"labels": []}\n' + good + good.replace(b'"a"', b"1"))
    assert [line.split(":")[0] for line in run("check", path, *ALIGNED)[1].splitlines()] == [
        "line 1",
        "line 2",
        "line 3, tokens",
        "line 5, tokens[0]",
        "4 of 5 records have faults",
    ]


def test_raw_records(run, write):
    levels = ([0, 2, 3], [0, 2, 1, 3], [2, 1], None)
    path = write([{"v": [7, 8, 9], "o": offsets} for offsets in levels])
    code, output = run("check", path, "--offsets", "o", "--values", "v")
    assert code == 1
    assert f"{write.first + 1}, o[2]: bad offsets at level 0, index 2: they go back" in output
    assert "These look like lengths" in output
    assert output.endswith(f"{write.first + 3}, o: it is null\n3 of 4 records have faults\n")
    path = write([{"v": [7, 8, 9], "n": [[2], [1, 2]]}, {"v": [7], "n": [[2], [1]]}])
    output = run("check", path, "--lengths", "n", "--values", "v")[1]
    assert output.startswith(f"{write.unit} {write.first + 1}, n[0][0]: bad lengths")


def test_raw_json_records_are_judged_one_by_one(run, tmp_path):
    levels = ("[0, 1.0]", "[0, 1]", "[[0, 1], [0, 1]]", "[0, true]", "[0, 1e999]", "[{}]")
    (tmp_path / "x.jsonl").write_text("\n\n".join(f'{{"v": [1], "o": {o}}}' for o in levels))
    output = run("check", tmp_path / "x.jsonl", "--offsets", "o", "--values", "v", "--json")[1]
    assert [fault["line"] for fault in json.loads(output)["faults"]] == [1, 7, 9, 11]


def test_describe(run, write):
    path = write([{"x": [[1] * n, []], "label": "a"} for n in range(1, 101)])
    code, output = run("describe", path)
    assert code == 0
    assert output.startswith("100 records\n\nx: int64, depth 2, 5050 items\n")
    assert "level 1: 200 sequences, 100 empty" in output
    assert "min 0, p25 0, p50 0, p75 50, p90 80, p99 98, max 100, mean 25.2" in output
    assert "would waste 74.8%" in output
    assert "label: string, one per record, 100 items" in output
    histogram = json.loads(run("describe", path, "--json")[1])["fields"]["x"]["levels"][1]
    assert [row["count"] for row in histogram["histogram"]] == [109, *[10] * 9, 1]


def test_describe_leaves_out_only_the_field_at_fault(run, write):
    code, output = run("describe", write(RECORDS), "--json")
    fields = json.loads(output)["fields"]
    assert (code, fields["tokens"]["items"], fields["labels"]["items"]) == (1, 8, 7)
    assert fields["labels"]["first_fault"][write.unit] == write.first + 3


@pytest.mark.parametrize("suffix", ["arrow", "parquet", "jsonl"])
def test_a_file_with_no_records(run, tmp_path, suffix):
    rg.save(tmp_path / f"x.{suffix}", {name: rg.tensor([]) for name in ALIGNED[1:]})
    message = "there are no records, so 'tokens', 'labels' could not be examined\n"
    assert run("check", tmp_path / f"x.{suffix}", *ALIGNED) == (0, message)
    assert run("check", tmp_path / f"x.{suffix}") == (0, "0 records, no faults\n")
    assert run("describe", tmp_path / f"x.{suffix}")[0] == 0


@pytest.mark.parametrize("suffix", ["parquet", "jsonl.gz"])
def test_a_flipped_bit_is_found(run, tmp_path, suffix):
    path, rng = tmp_path / f"x.{suffix}", np.random.default_rng(0)
    rg.save(path, {"values": rg.from_lengths(rng.random(2000), [2000]), "lengths": [[2000]]})
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(rg.RaggedError, match="damaged"):
        rg.load(path)
    for command in (["check"], ["describe"], ["check", "--values=values", "--lengths=lengths"]):
        code, output = run(*command, path)
        assert (code, "damaged" in output) == (2, True)


def test_what_cannot_run_exits_with_2(run, write, tmp_path):
    path = write(RECORDS)
    for flags in (["--aligned", "tokens", "tags"], ["--offsets", "tags", "--values", "tokens"]):
        message = f"ragged: {path}: there is no field 'tags'; the fields are 'tokens', 'labels'\n"
        assert run("check", path, *flags) == (2, message)
    (tmp_path / "folder.jsonl").mkdir()
    (tmp_path / "text.arrow").write_text("not Arrow at all")
    for name in ("absent.jsonl", "folder.jsonl", "text.arrow", "x.csv"):
        assert run("describe", tmp_path / name)[0] == 2


@pytest.mark.parametrize(
    "flags",
    [
        "--offsets o",
        "--values v",
        "--aligned a",
        "--limit -1",
        "--aligned a b --values v --offsets o",
    ],
)
def test_flags_that_make_no_sense(flags):
    with pytest.raises(SystemExit, match="2"):
        main(["check", "x.jsonl", *flags.split()])


def test_text_from_a_file_cannot_control_the_terminal(run, write):
    name = "\x1b[2J\x9b\u202e\n\x7f"
    path = write([{name: [name]}, {name: [None]}])
    for arguments in (["check"], ["describe"], ["check", "--json"], ["check", *ALIGNED]):
        output = run(arguments[0], path, *arguments[1:])[1]
        assert "[2J" in output
        assert output.replace("\n", "").isprintable()
        assert "\n\\x7f" not in output


def test_the_installed_command_in_an_ascii_locale(tmp_path):
    rg.save(tmp_path / "x.jsonl", {"caf\u00e9": [[1]]})
    command = [Path(sysconfig.get_path("scripts"), "ragged"), "describe", tmp_path / "x.jsonl"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert b"caf\\xe9: int64" in output
    assert b"1 ####" in output


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_is_shown_only_on_a_terminal(tmp_path):
    rg.save(tmp_path / "x.jsonl", {"x": [[1]]})
    command = [*COMMAND, "check", tmp_path / "x.jsonl"]
    screen, terminal = os.openpty()
    subprocess.run(command, stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    assert b"%" in os.read(screen, 1000)
    os.close(screen), os.close(terminal)
    assert subprocess.run(command, capture_output=True).stderr == b""


def test_each_aligned_group_is_checked(run, write):
    path = write([{"a": [1], "b": [1], "c": [1, 2], "d": [1, 2], "e": "text"}])
    assert run("check", path, "--aligned", "a", "c", "--aligned", "a", "b")[0] == 1
    assert run("check", path, "--aligned", "c", "d", "--aligned", "a", "b")[0] == 0
    assert "e has one value per record" in run("check", path, "--aligned", "a", "e")[1]


@pytest.mark.parametrize("first", [{"tokens": "a", "labels": [1]}, {"labels": [1]}])
def test_a_bad_first_line_takes_the_blame_itself(run, tmp_path, first):
    records = [first, *[{"tokens": ["a"], "labels": [1]}] * 9]
    (tmp_path / "x.jsonl").write_text("\n".join(map(json.dumps, records)))
    for flags in ([], ALIGNED):
        output = run("check", tmp_path / "x.jsonl", *flags)[1]
        assert output.startswith("line 1, tokens: ")
        assert output.endswith("1 of 10 records has faults\n")


def test_items_that_python_cannot_hold(run, tmp_path):
    dates = pa.array([[2**62]], pa.list_(pa.timestamp("ms")))
    text = pa.array([b"\xff"]).view(pa.string())
    pq.write_table(pa.table({"d": dates, "o": [[0, 1]], "t": text}), tmp_path / "x.parquet")
    assert run("check", tmp_path / "x.parquet", "--values", "d", "--offsets", "o")[0] == 0
    assert run("check", tmp_path / "x.parquet", "--values", "o", "--offsets", "d")[0] == 1
    assert run("check", tmp_path / "x.parquet")[0] == 2


@pytest.mark.parametrize(("encoding", "ending"), [("utf-16", "\n"), ("utf-8", "\r")])
def test_check_reads_what_load_reads(tmp_path, capsys, monkeypatch, encoding, ending):
    monkeypatch.setattr(json_text, "BLOCK_SIZE", 20)
    (tmp_path / "x.jsonl").write_bytes((f'{{"x": [1, 2]}}{ending}' * 9).encode(encoding))
    assert main(["check", str(tmp_path / "x.jsonl")]) == 0
    assert capsys.readouterr().out == "9 records, no faults\n"
