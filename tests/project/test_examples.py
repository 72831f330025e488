import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
SAMPLE = (EXAMPLES / "sample.conllu").read_text(encoding="utf-8")


def pool(*arguments):
    command = [sys.executable, EXAMPLES / "attention_pooling.py", *arguments]
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    return subprocess.run(command, capture_output=True, text=True, env=env)


def test_the_sample():
    lines = pool().stdout.splitlines()
    assert lines[0] == "3 documents, 4 sentences, 29 words"
    # A weight goes as one over the word's count: 1/4 for "the", in 1/4 + 4 + 1/4 for its sentence.
    assert lines[3].split()[:4] == ["0", "0", "The", f"{(1 / 4) / (1 / 4 + 4 + 1 / 4):.3f}"]


@pytest.mark.parametrize(
    ("data", "counts"),
    [
        (SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"), "3 documents, 4 sentences, 29 words"),
        (SAMPLE.encode("utf-16"), "3 documents, 4 sentences, 29 words"),
        (SAMPLE.replace(" id = market", "").encode(), "3 documents, 4 sentences, 29 words"),
        ("Cafe\u0301 time. Yes!\n \nIt's\nlate".encode(), "2 documents, 3 sentences, 7 words"),
    ],
)
def test_files_as_people_save_them(tmp_path, data, counts):
    path = tmp_path / ("x.conllu" if "29 words" in counts else "file")
    path.write_bytes(data)
    result = pool(path)
    assert (result.stdout.splitlines()[0], result.returncode) == (counts, 0)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("file", b" \n", "no words"),
        ("x.conllu", b" \n", "no words"),
        ("file", b"ok\ncaf\xe9", "line 2 is not UTF-8"),
        ("file", SAMPLE.encode("utf-16"), "save the file as UTF-8"),
        ("file", SAMPLE.encode(), "end its name in .conllu"),
        ("x.conllu", SAMPLE.replace("\tferry\tNOUN", "").encode(), "line 4"),
        ("file", None, "No such file"),
    ],
)
def test_bad_files(tmp_path, name, data, message):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    result = pool(tmp_path / name)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
