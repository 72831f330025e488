import errno
import io
import itertools
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given

import ragged as rg
from ragged._cli import main, terminal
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


@given(lod=lods(max_depth=3).filter(lambda lod: lod.depth > 1), seed=seeds)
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
        report = json.loads(output)
        assert [fault[write.unit] for fault in report["faults"]] == expected


def test_check_goes_on_past_broken_lines(run, tmp_path):
    path = tmp_path / "x.jsonl"
    good = b'{"tokens": ["a"], "labels": [{"tag": 1}], "other": null}\n'
    path.write_bytes(b'{"tokens": ["a\n\xff\n{"labels": []}\n' + good + good.replace(b'"a"', b"1"))
    output = run("check", path, *ALIGNED, "--optional", "other")[1]
    assert [line.split(":")[0] for line in output.splitlines()] == [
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
    assert f"{write.first + 3}, o: null in place of a list" in output
    assert output.endswith("3 of 4 records have faults\n")
    output = run("check", path, "--offsets", "o", "--values", "v", "--optional", "o")[1]
    assert output.endswith("2 of 4 records have faults\n")
    path = write([{"v": [7, 8, 9], "n": [[2], [1, 2]]}, {"v": [7], "n": [[2], [1]]}])
    output = run("check", path, "--lengths", "n", "--values", "v")[1]
    assert output.startswith(f"{write.unit} {write.first + 1}, n[0][0]: bad lengths")


def test_raw_offsets_are_integers_of_one_depth(run, tmp_path):
    levels = ("[0, 1.0]", "[0, 1]", "[[0, 1], [0, 1]]", "[0, true]", "[0, 1e999]", "[{}]")
    (tmp_path / "x.jsonl").write_text("\n\n".join(f'{{"v": [1], "o": {o}}}' for o in levels))
    output = run("check", tmp_path / "x.jsonl", "--offsets", "o", "--values", "v", "--json")[1]
    assert [fault["line"] for fault in json.loads(output)["faults"]] == [1, 5, 7, 9, 11]


@pytest.mark.parametrize("kind", ["offsets", "lengths"])
def test_raw_records_are_judged_as_is_valid_does(kind):
    entries = [0, 1, -1, 2**63, 2**64, 1.0, True, None, "0", [], [0], [1], [0, 1], [0, True], [[0]]]
    cases = [list(c) for n in range(3) for c in itertools.product(entries, repeat=n)]
    for v, o in itertools.product(([], [7]), [*cases, [[1]] * 33, [[0, 1]] * 33]):
        # Another record, as deep as this one, says what the field should hold.
        other = {"v": [], "o": [[0]] if o and isinstance(o[0], list) else [0]}
        faults = rg.check(
            [other, other, {"v": v, "o": o}], values="v", **{kind: "o"}, limit=9
        ).faults
        assert (2 not in [f.row for f in faults]) == rg.is_valid(v, **{kind: o}), (v, o)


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


def test_describe_shows_the_values(run, write):
    records = [
        {"n": [n, -0.5], "tag": "\u00e9" * (n % 2), "id": n, "maybe": n > 28 or None}
        for n in range(30)
    ]
    records[3]["n"][0], records[4]["id"] = float("nan"), None
    path = write(records)
    fields = json.loads(run("describe", path, "--optional", "maybe", "--json")[1])["fields"]
    assert (fields["n"]["range"], fields["n"]["not_finite"]) == ([-0.5, 29], 1)
    assert (fields["id"]["range"], "counts" in fields["n"]) == ([0, 29], False)
    assert fields["tag"]["counts"] == [{"value": "", "count": 15}, {"value": "\u00e9", "count": 15}]
    assert "counts" not in fields["maybe"]  # its nulls are not taken for False
    output = run("describe", path)[1]
    assert "  range: -0.5 to 29.0\n  NaN or infinite: 1\n" in output
    assert "max 1, mean 0.5\n  counts: '' (15), '\u00e9' (15)\n" in output


def test_describe_leaves_out_only_the_field_at_fault(run, write):
    code, output = run("describe", write(RECORDS), "--json")
    fields = json.loads(output)["fields"]
    assert (code, fields["tokens"]["items"], fields["labels"]["items"]) == (1, 8, 7)
    assert fields["labels"]["first_fault"][write.unit] == write.first + 3


@pytest.mark.parametrize("suffix", ["arrow", "parquet", "jsonl"])
def test_a_file_with_no_records(run, tmp_path, suffix):
    rg.save(tmp_path / f"x.{suffix}", {name: rg.tensor([]) for name in ALIGNED[1:]})
    for flags in (ALIGNED, ["--fields", *ALIGNED[1:]], ["--unique", *ALIGNED[1:]]):
        code, output = run("check", tmp_path / f"x.{suffix}", *flags)
        assert (code, "no record has 'tokens', 'labels'" in output) == (2, True)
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
    ("flags", "message"),
    [
        ("--offsets o", "values goes with"),
        ("--values v", "values goes with"),
        ("--values v --offsets o --lengths o", "values goes with"),
        ("--aligned v", "at least two"),
        ("--limit -1", "at least 0"),
        ("--range v 2 1", "is empty"),
        ("--range v 0 nan", "is empty"),
        ("--range v 0 1 --range v 2 3", "twice"),
        ("--range text 0 1", "use length"),
        ("--length n 0 1", "one value per record"),
        ("--values n --offsets o", "must hold a list"),
        ("--type v integer", "int, float"),
        ("--allow v", "give the values"),
        ("--allow v one", "holds int64"),
        ("--fill v 0.5", "does not fit"),
        ("--keep x.csv", "end it in"),
        ("--keep absent/x.jsonl", "absent"),
        ("--rules absent.py", "absent.py"),
        *((f"--{flag}", "no field 'typo'") for flag in ("optional typo", "unique typo")),
        *((f"--{flag} typo 0 1", "no field 'typo'") for flag in ("range", "length", "allow")),
        ("--type typo int", "no field 'typo'"),
    ],
)
def test_flags_that_make_no_sense(write_as, capsys, flags, message):
    path = write_as("x.jsonl", [{"v": [1], "o": [0, 1], "n": 1, "text": "a"}])
    with pytest.raises(SystemExit, match="2"):
        sys.exit(main(["check", str(path), *flags.split()]))
    assert message in capsys.readouterr().err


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
    code, output = run("check", path, "--aligned", "a", "e")
    assert (code, "e has one value per record" in output) == (2, True)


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
    pq.write_table(pa.table({"d": dates, "o": [[0, 1]], "t": text}), path := tmp_path / "x.parquet")
    assert run("check", path, "--values", "d", "--offsets", "o", "--fields", "o")[0] == 0
    assert run("check", path, "--values", "o", "--offsets", "d", "--fields", "o")[0] == 1
    assert run("check", path)[0] == 2


@pytest.mark.parametrize(("encoding", "ending"), [("utf-16", "\n"), ("utf-8", "\r")])
def test_check_reads_what_load_reads(tmp_path, capsys, monkeypatch, encoding, ending):
    monkeypatch.setattr(json_text, "BLOCK_SIZE", 20)
    (tmp_path / "x.jsonl").write_bytes((f'{{"x": [1, 2]}}{ending}' * 9).encode(encoding))
    assert main(["check", str(tmp_path / "x.jsonl")]) == 0
    assert capsys.readouterr().out == "9 records, no faults\n"
    assert main(["describe", str(tmp_path / "x.jsonl")]) == 0


@pytest.mark.parametrize("odd", [0, 20, 999])
def test_the_minority_takes_the_blame(run, write_as, odd):
    records = [{"ids": [1], "ents": []}] * 1000
    records[odd] = {"ids": ["x"], "ents": [3]}
    first, *rest = run("check", write_as("x.jsonl", records))[1].splitlines()
    assert first.startswith(f"line {odd + 1}, ids[0]: 'x' is a string")
    assert rest == ["1 of 1000 records has faults"]


def test_a_rare_field_is_named_once_with_its_flag(run, write):
    records = [{"a": [1], "b": [1]}] * 50
    records[40:42] = [{"a": [1], "b": [1], "my spans": [{"s": 0, "e": 1}]}, {"a": [1], "b": []}]
    path, flags = write(records), ["--aligned", "a", "b", "--fields", "my spans"]
    first, *rest = run("check", path)[1].splitlines()
    assert first.startswith(f"{write.unit} {write.first}, my spans: ")
    quoted = '"my spans"' if sys.platform == "win32" else "'my spans'"
    assert first.endswith(f"(49 records in all); --optional {quoted} allows it")
    assert rest == ["49 of 50 records have faults"]
    assert json.loads(run("check", path, "--json")[1])["faults"][0]["count"] == 49
    assert len(json.loads(run("check", path, "--json", "--limit", 99)[1])["faults"]) == 49
    assert run("check", path, "--optional", "my spans") == (0, "50 records, no faults\n")
    assert run("check", path, *flags, "--optional", "my spans")[1].endswith(
        "1 of 50 records has faults\n"
    )
    assert run("describe", path, "--optional", "my spans")[0] == 0


def test_a_shared_fault_does_not_hide_a_rare_one(run, write_as):
    path = write_as("x.jsonl", [{"label": None, "n": "x" if n == 70 else n} for n in range(99)])
    assert [line.split(":")[0] for line in run("check", path)[1].splitlines()] == [
        "line 1, label",
        "line 71, n",
        "99 of 99 records have faults",
    ]


def test_fields_within_objects_align(run, write):
    good = {"words": ["a"], "tags": [{"alts": [1, 2]}], "answers": {"text": ["a"], "start": [0]}}
    path = write([good, good | {"answers": {"text": ["a"], "start": []}}, good | {"tags": None}])
    assert run("check", path, "--aligned", "words", "tags", "--optional", "tags")[0] == 0
    output = run("check", path, "--aligned", "answers.text", "answers.start")[1]
    assert f"{write.first + 1}, answers.start: length 0, but answers.text has 1" in output


def test_a_raw_lod_within_an_object(run, write):
    path = write([{"x": {"v": [7, 8], "o": offsets}} for offsets in ([0, 2], [0, 3], [0, 1, 2])])
    output = run("check", path, "--values", "x.v", "--offsets", "x.o")[1]
    assert output.startswith(f"{write.unit} {write.first + 1}, x.o[1]: bad offsets")
    assert run("check", path, "--values", "v", "--offsets", "o")[0] == 2
    path = write([{"x": [{"v": [7], "o": [0, 1]}] * 2}])
    code, output = run("check", path, "--values", "x.v", "--offsets", "x.o")
    assert (code, "x.v is within a list" in output) == (2, True)


def test_a_clean_report_says_what_it_did_not_examine(run, write, tmp_path):
    path = write([{"v": [7], "o": [0, 1], "m": {"a": [None], "b": 1}}])
    assert run("check", path, "--fields", "v", "m.b") == (
        0,
        "not examined: 'o', 'm.a'\n1 record, no faults\n",
    )
    report = json.loads(run("check", path, "--fields=v", "--unique=o", "--json")[1])
    assert (report["ok"], report["unexamined"]) == (True, ["m"])
    pq.write_table(pa.table({"t": pa.array([1], pa.time64("us"))}), tmp_path / "t.parquet")
    assert run("check", tmp_path / "t.parquet")[1].startswith(
        "not examined: 't', as it holds time64"
    )


def test_standard_input(run, write, write_as, monkeypatch):
    def piped(*arguments):
        data = io.BytesIO(write(RECORDS).read_bytes())
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(data))
        return run(*arguments)

    assert piped("describe", "-") == run("describe", write(RECORDS))
    assert piped("check", "-", write_as("y.jsonl", RECORDS[:1]))[1].startswith("<stdin>: ")


def test_a_copy_of_standard_input_that_is_in_use_does_not_hide_the_error(
    run, monkeypatch, tmp_path
):
    def refuse(path, **_):  # as Windows does while a file is mapped
        raise OSError(errno.EBUSY, "in use", path)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"ARROW1 cut short")))
    monkeypatch.setattr(os, "unlink", refuse)
    code, output = run("check", "-")
    assert (code, "<stdin>: it is damaged" in output) == (2, True)


@pytest.mark.parametrize(
    ("platform", "number", "code"),
    [("linux", errno.EPIPE, 1), ("win32", errno.EINVAL, 1), ("linux", errno.EINVAL, 2)],
)
def test_a_reader_that_has_left_is_no_error(write_as, monkeypatch, platform, number, code):
    class Pipe(io.TextIOWrapper):
        def write(self, text):
            raise OSError(number, os.strerror(number))

    path = write_as("x.jsonl", [{"x": [None]}])
    with Pipe(path.with_name("out").open("wb")) as pipe:
        monkeypatch.setattr(terminal, "sys", SimpleNamespace(**vars(sys)))
        vars(terminal.sys).update(platform=platform, stdout=pipe)
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(["check", str(path)]) == code


def test_json_gives_an_object_on_exit_2(capsys, tmp_path):
    assert main(["check", str(tmp_path / "absent.jsonl"), "--json"]) == 2
    with pytest.raises(FileNotFoundError) as in_the_systems_words:
        os.stat(tmp_path / "absent.jsonl")
    error = f"{tmp_path / 'absent.jsonl'}: {in_the_systems_words.value.strerror}"
    assert json.loads(capsys.readouterr().out) == {"ok": False, "error": error}
    with pytest.raises(SystemExit, match="2"):
        main(["check", "x.jsonl", "--json", "--range", "x", "0", "many"])
    assert json.loads(capsys.readouterr().out) == {
        "ok": False,
        "error": "--range x: 'many' is not a number",
    }


def test_closed_streams(write_as, monkeypatch):
    path = write_as("x.jsonl", [{"x": [1]}])
    for command in ("check", "describe"):
        for name in ("stdin", "stdout", "stderr"):
            monkeypatch.setattr(sys, name, None)
        assert main([command, str(path)]) == 0
    assert main(["check", "-"]) == 2
