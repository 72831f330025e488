"""Drops the documents that are duplicates, near duplicates, repetitive, or in a test set.

    python examples/cleaning.py corpus.parquet tests.parquet clean.parquet [--spark]

Both inputs have the field "ids", of tokens. Of each set of duplicates the first stays. With
`--spark`, which needs the spark extra and Java 17, the first is that with the least "id".
"""

import argparse
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

import ragged as rg

MOST_REPEATED = 0.3
# Documents that share a band are near duplicates. At a similarity of 0.67, half of the pairs do.
BANDS, ROWS_PER_BAND = 16, 8


def repeated_share(ids: rg.RaggedTensor) -> NDArray[np.float64]:
    """Of each document's 5-grams, the share that repeat another of its own."""
    grams = rg.sort(rg.fingerprint(ids, ngram=5))
    return np.asarray(rg.sum(grams == rg.shift(grams)) / np.maximum(grams.lod.lengths(), 1))


def is_contaminated(ids: rg.RaggedTensor, known: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Whether each document has a 13-gram whose fingerprint is known."""
    is_known = cast(rg.RaggedTensor, np.isin(rg.fingerprint(ids, ngram=13), known))
    return np.asarray(rg.any(is_known))


def minhash(ids: rg.RaggedTensor) -> NDArray[np.uint32]:
    """Two rows agree in about the share of their columns that the documents do in 5-grams."""
    grams = rg.fingerprint(ids, ngram=5).map(lambda hashes: hashes.astype(np.uint32))
    # An odd factor permutes the 32-bit numbers.
    factors = rg.fingerprint(np.arange(BANDS * ROWS_PER_BAND)).astype(np.uint32) | 1
    permuted = np.empty_like(grams)
    columns = [rg.min(np.multiply(grams, factor, out=permuted), empty=0) for factor in factors]
    signatures = np.stack(columns, -1)
    # A document that is too short for a 5-gram is like only its own copies.
    is_short = grams.lod.lengths() == 0
    signatures[is_short] = rg.fingerprint(ids[is_short]).astype(np.uint32)[:, None]
    return signatures


def bands_of(ids: rg.RaggedTensor) -> NDArray[np.uint64]:
    rows = minhash(ids).reshape(-1, ROWS_PER_BAND)
    return np.reshape(rg.fingerprint(rows), (len(ids), BANDS))


def passes(ids: rg.RaggedTensor, known: NDArray[np.uint64]) -> NDArray[np.bool_]:
    return (repeated_share(ids) <= MOST_REPEATED) & ~is_contaminated(ids, known)


def cleaned(documents: rg.Records, known: NDArray[np.uint64]) -> rg.Records:
    documents = documents.select(~rg.duplicated(documents["ids"]))
    documents = documents.select(passes(documents["ids"], known))
    is_near = np.any([rg.duplicated(band) for band in bands_of(documents["ids"]).T], axis=0)
    return documents.select(~is_near)


def with_bands(known: NDArray[np.uint64], batch: rg.Records) -> dict[str, Any]:
    """What one batch can tell. Spark has no uint64, so the hashes go as their bits."""
    batch = batch.select(passes(batch["ids"], known))
    return {"id": batch["id"].astype("int64"), "bands": bands_of(batch["ids"]).view(np.int64)}


def clean_on_spark(corpus: str, known: NDArray[np.uint64], output: str) -> None:
    from pyspark.sql import Window, functions
    from spark_preprocessing import start_spark

    with start_spark("local[2]") as spark:
        documents = spark.read.parquet(corpus)
        udf = rg.arrow_udf(partial(with_bands, known))
        passed = documents.select("id", "ids").mapInArrow(udf, "id long, bands array<long>")
        bands = passed.select("id", functions.posexplode("bands").alias("number", "band"))
        first = functions.min("id").over(Window.partitionBy("number", "band"))
        firsts = (
            bands.withColumn("first", first)
            .groupBy("id")
            .agg(functions.min("first").alias("first"))
        )
        documents.join(firsts.where("id = first"), "id", "left_semi").write.parquet(output)


def main() -> None:
    parser = argparse.ArgumentParser(description="Drops duplicate and contaminated documents.")
    for name in ("corpus", "tests", "output"):
        parser.add_argument(name)
    parser.add_argument("--spark", action="store_true")
    arguments = parser.parse_args()
    known = rg.fingerprint(rg.load(arguments.tests, ["ids"])["ids"], ngram=13).values
    if arguments.spark:
        clean_on_spark(arguments.corpus, known, arguments.output)
    else:
        rg.save(arguments.output, cleaned(rg.load(arguments.corpus), known))


if __name__ == "__main__":
    main()
