"""Preprocesses sharded Parquet on Spark, with a function that knows nothing of Spark.

    python examples/spark_preprocessing.py INPUT OUTPUT [--master URL]

INPUT is a folder of Parquet files with the columns `id`, `pieces` (for each word of a sentence, its
piece ids) and `labels` (one for each word). It needs the spark extra and Java 17.
"""

import argparse
import os
import sys
from typing import Any

from pyspark.sql import SparkSession

import ragged as rg

CLS, SEP, IGNORED, MAX_LENGTH = 101, 102, -100, 128
OUTPUT_SCHEMA = "id long, input_ids array<long>, targets array<long>"


def preprocess(batch: dict[str, Any]) -> dict[str, Any]:
    """Model inputs, with each word's label on its first piece."""
    pieces, labels = batch["pieces"].astype("int64"), batch["labels"].astype("int64")
    targets = rg.expand(labels, pieces, rest=IGNORED, strict=True)
    pieces, targets = (rg.truncate(x, MAX_LENGTH - 2, whole=True) for x in (pieces, targets))
    return {
        "id": batch["id"].astype("int64"),
        "input_ids": rg.wrap(pieces, CLS, SEP),
        "targets": rg.wrap(targets, IGNORED, IGNORED),
    }


def start_spark(master: str) -> Any:
    builder = SparkSession.builder.master(master).appName("ragged")
    if master.startswith("local"):
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        builder.config("spark.driver.host", "127.0.0.1").config("spark.ui.enabled", "false")
    return builder.getOrCreate()


def main() -> None:
    parser = argparse.ArgumentParser(description="Preprocesses sharded Parquet on Spark.")
    parser.add_argument("input")
    parser.add_argument("output", help="a folder that does not exist yet")
    parser.add_argument("--master", default="local[2]", help="such as yarn or spark://host:7077")
    arguments = parser.parse_args()
    with start_spark(arguments.master) as spark:
        sentences = spark.read.parquet(arguments.input).select("id", "pieces", "labels")
        result = sentences.mapInArrow(rg.arrow_udf(preprocess), OUTPUT_SCHEMA)
        result.write.parquet(arguments.output)
        print(f"wrote {spark.read.parquet(arguments.output).count()} sentences")


if __name__ == "__main__":
    main()
