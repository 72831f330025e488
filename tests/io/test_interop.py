"""Against the real Polars, pandas, datasets, Awkward, Spark, Lightning and accelerate."""

import json
import os
import runpy
import socket
import subprocess
import sys
from datetime import datetime
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import ragged as rg
from tests.support.helpers import assert_identical
from tests.support.records import as_lists

SPARK_EXAMPLE = Path(__file__).parents[2] / "examples" / "spark_preprocessing.py"
COLUMNS = {
    "id": [0, 1, 2, 3],
    "words": [["a", "b" * 40], [], ["\u00e9"], ["c", "d"]],
    "pieces": [[[1], [2, 3]], [], [[]], [[4], [5]]],
}


def test_polars(optional, tmp_path):
    pl = optional("polars")
    frame = pl.DataFrame(COLUMNS)
    for each in (frame, frame[1:3], pl.concat([frame, frame], rechunk=False), frame.reverse()):
        assert as_lists(rg.from_arrow(each)) == each.to_dict(as_series=False)
    tags = frame["words"].cast(pl.List(pl.Categorical))
    assert rg.from_arrow(tags).tolist() == COLUMNS["words"]
    assert pl.Series(rg.tensor(COLUMNS["pieces"])).to_list() == COLUMNS["pieces"]
    for suffix, kind in (("arrow", "ipc"), ("parquet", "parquet"), ("jsonl", "ndjson")):
        path = tmp_path / f"ours.{suffix}"
        rg.save(path, COLUMNS)
        assert getattr(pl, f"read_{kind}")(path).to_dict(as_series=False) == COLUMNS
        getattr(frame, f"write_{kind}")(tmp_path / f"theirs.{suffix}")
        assert as_lists(rg.load(tmp_path / f"theirs.{suffix}")) == COLUMNS


def test_awkward(optional, tmp_path):
    ak = optional("awkward")
    assert as_lists(rg.from_arrow(ak.to_arrow(ak.Array(COLUMNS)))) == COLUMNS
    ak.to_parquet(ak.Array(COLUMNS), tmp_path / "x.parquet", extensionarray=True)
    assert as_lists(rg.load(tmp_path / "x.parquet")) == COLUMNS
    for nested in (COLUMNS["words"], COLUMNS["pieces"]):
        assert rg.from_arrow(ak.to_arrow(ak.Array(nested)[::-1])).tolist() == nested[::-1]
        assert ak.from_arrow(rg.to_arrow(nested)).to_list() == nested


def test_a_dataset_is_read_in_its_present_order(optional, tmp_path):
    dataset = optional("datasets").Dataset.from_dict(COLUMNS)
    shuffled = dataset.shuffle(seed=2)
    assert shuffled[:] != COLUMNS
    for each in (dataset, shuffled, shuffled.filter(lambda row: row["id"] != 1), dataset.take(0)):
        assert as_lists(rg.from_arrow(each)) == each[:]
        assert rg.from_arrow(each["pieces"]).tolist() == each[:]["pieces"]
    with pytest.raises(TypeError, match="ignores a shuffle"):
        rg.from_arrow(shuffled.data)
    with pytest.raises(TypeError, match="has a transform"):
        rg.from_arrow(dataset.with_transform(dict)["id"])
    shuffled.save_to_disk(tmp_path)
    assert as_lists(rg.load(next(tmp_path.glob("*.arrow")))) == shuffled[:]


@pytest.mark.parametrize(
    "library", ["pandas", "pandas on Arrow", "polars", "datasets", "formatted"]
)
def test_columns_are_read_as_lists(optional, tmp_path, library):
    path, lod = tmp_path / "x.parquet", rg.tensor(COLUMNS["pieces"]).lod
    rg.save(path, COLUMNS | {"other": [[[1, 2], [3]], [], [[]], [[4], [5]]]})
    if library.startswith("pandas"):
        options = {} if library == "pandas" else {"dtype_backend": "pyarrow"}
        frame = optional("pandas").read_parquet(path, **options)
    elif library == "polars":
        frame = optional("polars").read_parquet(path)
    else:
        frame = optional("datasets").Dataset(pq.read_table(path))
        frame = frame.with_format("numpy" if library == "formatted" else None)
    for column in (frame["pieces"], list(frame["pieces"])):
        x = rg.tensor(column)
        assert (x.tolist(), x.lod, x.dtype) == (COLUMNS["pieces"], lod, "i8")
        assert rg.sum(column, 0).tolist() == [6, 0, 0, 9]
        assert rg.group(column, [4]).depth == 3
        rg.check_aligned(pieces=column, words=frame["words"], id=frame["id"])
        with pytest.raises(rg.AlignmentError, match="1 against 2"):
            rg.check_aligned(pieces=column, other=frame["other"])


def test_a_datasets_array_keeps_its_item_shape(optional, tmp_path):
    datasets, pairs = optional("datasets"), [[[1, 2], [3, 4]], [], [[5, 6]]]
    feature = datasets.Array2D((None, 2), "int32")
    features = datasets.Features({"x": feature, "deep": datasets.List(feature)})
    dataset = datasets.Dataset.from_dict({"x": pairs, "deep": [pairs, [], pairs[2:]]}, features)
    dataset.to_parquet(tmp_path / "x.parquet")
    for found in (rg.from_arrow(dataset), rg.load(tmp_path / "x.parquet")):
        assert (found["x"].shape, found["deep"].shape) == ((3, None, 2), (3, None, None, 2))
        assert as_lists(found) == dataset[:]
    code = "import ragged; print(*(x.shape for x in ragged.load('x.parquet').values()))"
    without_datasets = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert without_datasets.strip() == b"(3, None, 2) (3, None, None, 2)"


def count_pieces(batch):
    return {"pieces": rg.flatten(batch["pieces"]), "count": batch["pieces"].lod.lengths(0)}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_udf_under_datasets_map(optional):
    dataset = optional("datasets").Dataset.from_dict(COLUMNS).with_format("arrow")
    mapped = dataset.map(rg.arrow_udf(count_pieces), batched=True, batch_size=1, num_proc=2)
    changed = {"pieces": [[1, 2, 3], [], [], [4, 5]], "count": [2, 0, 1, 2]}
    assert mapped[:].to_pydict() == COLUMNS | changed


def test_a_datasets_folder_gives_what_load_from_disk_does(optional, tmp_path):
    datasets = optional("datasets")
    six = datasets.Dataset.from_dict({"n": range(6)})
    six.save_to_disk(tmp_path / "one", num_shards=3)
    datasets.Dataset.from_dict({"n": [9, 8]}).save_to_disk(tmp_path / "one")
    cache = str(tmp_path / "one/cache-tokenized.arrow")
    datasets.load_from_disk(tmp_path / "one").map(lambda row: row, cache_file_name=cache)
    for path in (tmp_path, tmp_path / "one", tmp_path / "one/*.arrow", tmp_path / "**/*.arrow"):
        assert rg.load(path)["n"].tolist() == [9, 8]

    datasets.DatasetDict(old=six).save_to_disk(tmp_path / "splits")
    datasets.DatasetDict(train=six.take(2), test=six.skip(5)).save_to_disk(tmp_path / "splits")
    for path in (tmp_path / "splits", tmp_path / "splits/*", tmp_path / "splits/*/*.arrow"):
        assert rg.load(path)["n"].tolist() == [0, 1, 5]
    assert rg.load(tmp_path / "splits/old")["n"].tolist() == list(range(6))


def test_the_cache_of_a_dataset_gives_each_row_once(optional, tmp_path):
    rg.save(tmp_path / "x.jsonl", {"n": [1, 2]})
    dataset = optional("datasets").Dataset.from_json(str(tmp_path / "x.jsonl"), cache_dir=tmp_path)
    folder = Path(dataset.cache_files[0]["filename"]).parent
    dataset.map(lambda row: row, cache_file_name=str(folder / "tokenized.arrow"))
    assert rg.load(folder)["n"].tolist() == [1, 2]


@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
def test_other_programs_read_the_same_values(optional, tmp_path, suffix):
    pl, pd, path = optional("polars"), optional("pandas"), tmp_path / f"x.{suffix}"
    times = np.array(["2020-01-01", "1960-03-01"], "M8[D]")
    fields = {"half": np.array([1.5, 2], "bfloat16"), "bytes": np.array([b"a", b"bc"])}
    fields |= {unit: times.astype(f"M8[{unit}]") for unit in ("s", "h", "M")}
    fields["span"] = np.array([1, 2], "m8[h]")
    rg.save(path, fields)
    expected = {name: x.tolist() for name, x in fields.items()}
    in_polars = (pl.read_ipc if suffix == "arrow" else pl.read_parquet)(path)
    in_pandas = (pd.read_feather if suffix == "arrow" else pd.read_parquet)(path)
    assert in_polars.to_dict(as_series=False) == in_pandas.to_dict("list") == expected
    assert_identical(rg.load(path), fields)
    assert pl.Series(rg.tensor([[1.5, 2]], "bfloat16")).to_list() == [[1.5, 2]]


def test_a_type_that_only_polars_has_is_named(optional, tmp_path):
    pl = optional("polars")
    frame = pl.DataFrame({"a": pl.Series([1], dtype=pl.Int128)})
    frame.write_ipc(tmp_path / "x.arrow")
    frame.write_parquet(tmp_path / "x.parquet")
    for read, source in (rg.from_arrow, frame), *((rg.load, path) for path in tmp_path.iterdir()):
        with pytest.raises(rg.RaggedError, match=r"pyarrow cannot read .*128|64 bits.*Int128"):
            read(source)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_operator_reads_a_column_of_lists_as_lists(optional, library):
    column, x = optional(library).Series([[1, 2], [3]]), rg.tensor([[1, 5], [3]])
    assert (x == column).tolist() == [[True, False], [True]]
    assert rg.where(x > 2, column, 0).tolist() == [[0, 2], [3]]


def test_spark_agrees_with_one_process(optional, tmp_path):
    optional("pyspark")
    rng = np.random.default_rng(0)
    words = rng.integers(0, 100, 3000)
    lod = rg.LoD.from_lengths([words, rng.integers(0, 4, words.sum())], names=("sent", "word"))
    fields = {
        "id": np.arange(len(words)),
        "pieces": rg.RaggedTensor(rng.integers(999, 30_000, lod.num_items, np.int32), lod),
        "labels": rg.from_lengths(rng.integers(0, 9, words.sum()), words),
    }
    (tmp_path / "in").mkdir()
    for shard in range(4):
        rg.save(tmp_path / f"in/{shard}.parquet", {k: x[shard::4] for k, x in fields.items()})
    command = [sys.executable, SPARK_EXAMPLE, "in", "out"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "wrote 3000 sentences" in result.stdout, result.stderr

    assert len(list(tmp_path.glob("out/*.parquet"))) > 1
    found = rg.from_arrow(pq.read_table(tmp_path / "out").sort_by("id"))
    expected = runpy.run_path(str(SPARK_EXAMPLE))["preprocess"](fields)
    assert expected["input_ids"].lod.lengths().max() == 128
    assert as_lists(found) == as_lists(expected)
    assert_identical(found["id"], expected["id"])


SPARK_TYPES = """
import numpy as np, ragged as rg
from pyspark.sql import SparkSession

@rg.arrow_udf
def convert(batch):
    ids = batch["ids"]
    return {
        "padded": rg.pad(ids)[0],
        "vectors": ids.with_values(np.ones((3, 1, 2), "float16")),
        "unsigned": ids.astype("uint8") * 80,
        "halves": ids.astype("bfloat16"),
        "bytes": ids.astype("S2"),
        "times": np.array(["2020-01-02T03", "NaT"], "M8[h]"),
    }

builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
with builder.config("spark.driver.host", "127.0.0.1").getOrCreate() as spark:
    frame = spark.sql("select explode(array(array(1L, 2L), array(3L))) as ids")
    schema = (
        "padded array<long>, vectors array<array<array<float>>>, unsigned array<short>, "
        "halves array<float>, bytes array<binary>, times timestamp_ntz"
    )
    print(frame.mapInArrow(convert, schema).toArrow().to_pydict())
"""


def test_spark_takes_item_axes_and_dtypes_that_it_lacks(optional, tmp_path):
    optional("pyspark")
    command = [sys.executable, "-c", SPARK_TYPES]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    expected = {
        "padded": [[1, 2], [3, 0]],
        "vectors": [[[[1.0, 1.0]]] * 2, [[[1.0, 1.0]]]],
        "unsigned": [[80, 160], [240]],
        "halves": [[1.0, 2.0], [3.0]],
        "bytes": [[b"1", b"2"], [b"3"]],
        "times": [datetime(2020, 1, 2, 3), None],
    }
    assert str(expected) in result.stdout, result.stderr


TRAINING = """
import json, os, sys, torch, ragged as rg

def loader(**sharding):
    sampler = rg.TokenBudgetSampler(range(100, 116), 464, **sharding)
    return torch.utils.data.DataLoader(range(16), batch_sampler=sampler)

epochs, rank, count = [[], []], int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
if sys.argv[1] == "accelerate":
    from accelerate import Accelerator

    prepared = Accelerator(cpu=True).prepare(loader())
    for batches in epochs:
        batches += [sorted(batch.tolist()) for batch in prepared]
else:
    from lightning import LightningModule, Trainer

    class Model(LightningModule):
        def training_step(self, batch):
            epochs[self.current_epoch].append(sorted(batch.tolist()))
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    model = Model()
    model.weight = torch.nn.Parameter(torch.ones(1))
    options = {"accelerator": "cpu", "devices": count, "max_epochs": 2, "barebones": True}
    trainer = Trainer(use_distributed_sampler=False, **options)
    trainer.fit(model, loader(rank=rank, world_size=count))
with open(f"{rank}.json", "w") as file:
    json.dump(epochs, file)
"""


@pytest.mark.parametrize(
    ("library", "processes"), [("lightning", 1), ("lightning", 2), ("accelerate", 2)]
)
def test_a_trainer_tells_the_sampler_its_epoch(optional, tmp_path, library, processes):
    optional(library)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": str(processes), "OMP_NUM_THREADS": "1"}
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", TRAINING, library],
            cwd=tmp_path,
            env=os.environ | shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
        )
        for rank in range(processes)
    ]
    assert [worker.wait(200) for worker in workers] == [0] * processes
    by_rank = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(processes)]
    first, second = (sorted(chain(*batches)) for batches in zip(*by_rank, strict=True))
    assert sorted(chain(*first)) == sorted(chain(*second)) == list(range(16))
    assert first != second
