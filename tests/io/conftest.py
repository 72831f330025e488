import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ragged._cli import main
from ragged._io.arrow import files as arrow_files
from ragged._io.jsonl import text as json_text


@pytest.fixture
def run(capsys):
    """The command's exit code, and what it printed."""

    def run(*arguments):
        code = main(list(map(str, arguments)))
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def write_as(tmp_path, monkeypatch):
    """Writes records as another program would, to be read in tiny blocks."""
    monkeypatch.setattr(json_text, "BLOCK_SIZE", 70)
    monkeypatch.setattr(arrow_files, "_ROWS_PER_CHUNK", 2)

    def write_as(name, records):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True, parents=True)
        if path.suffix == ".json":
            path.write_text(json.dumps(records, indent=1))
        elif path.suffix == ".jsonl":
            path.write_text("".join(json.dumps(record) + "\n" for record in records))
        else:
            keys = dict.fromkeys(key for record in records for key in record)
            table = pa.table({key: [record.get(key) for record in records] for key in keys})
            if path.suffix == ".parquet":
                pq.write_table(table, path, row_group_size=3)
            else:
                new = pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream
                with new(path, table.schema) as writer:
                    writer.write_table(table, 3)
        return path

    return write_as


@pytest.fixture(params=["jsonl", "json", "arrow", "arrows", "parquet"])
def write(request, write_as):
    """`write_as` in each format, with what that calls a record and the number of its first."""

    def write(records):
        return write_as(f"x.{request.param}", records)

    write.unit, write.first = ("line", 1) if request.param == "jsonl" else ("row", 0)
    return write


@pytest.fixture(params=[1, 1 << 20], ids=["tiny blocks", "one block"])
def saved(request, tmp_path, monkeypatch):
    """The path of a file with this text or these bytes."""
    monkeypatch.setattr(json_text, "BLOCK_SIZE", request.param)

    def saved(data, name=None):
        path = tmp_path / (name or request.module.FILE_NAME)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    return saved
