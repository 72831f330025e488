"""Every call in the tables of docs/migrating.md runs, and gives what ours in its row gives."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import ragged as rg

PAGE = Path(__file__).parents[2] / "docs/migrating.md"


def migration_calls():
    """Each call in the tables of migrating.md, beside the call of ours that it should equal."""
    text = PAGE.read_text(encoding="utf-8")
    for table in re.findall(r"(?m)^\| To \|.*(?:\n\|.*)+", text):
        head, _, *rows = (
            [cell.strip(" `") for cell in row[1:-1].split("|")] for row in table.split("\n")
        )
        for task, ours, *others in rows:
            for library, theirs in zip(head[2:], others, strict=True):
                if theirs != "\N{EN DASH}":
                    yield pytest.param(library, ours, theirs, id=f"{library}: {task}")


LISTS = [[3.0, 1.0, 3.0, 2.0], [4.0, 5.0], [7.0, 6.0, 0.0]]
RAGGED_DATA = {
    "x": LISTS,
    "y": [[8.0], [9.0, 1.0], [2.0]],
    "ids": [[0, 2], [1], [2, 0]],
    "q": [np.sin(np.arange(n * 16.0)).reshape(n, 2, 8) for n in (3, 2)],
    "words": [["a", "b"], ["c"]],
    "docs": [[[1, 2], [3]], [[4]]],
}
DENSE_DATA = {
    "v": [item for row in LISTS for item in row],
    "offsets": [0, 4, 6, 9],
    "lengths": [4, 2, 3],
    "rows": [10.0, 20.0, 30.0],
    "stops": [1, 2, 2],
    "table": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]],
    "padded": np.arange(12.0).reshape(3, 4).tolist(),
}


def run_call(call, library, optional, path):
    """Runs a cell of those tables on that library's own kind of data."""
    names = {"lists": LISTS, "vocab": {"a": 1, "b": 2, "c": 3}, "path": path}
    if library == "ragged":
        names |= {"rg": rg, "np": np}
        to_ragged, to_dense = rg.tensor, np.array
    elif library == "Awkward":
        names["ak"] = ak = optional("awkward")
        to_ragged, to_dense = ak.Array, np.array
    elif library == "Polars":
        pl = optional("polars")
        names |= {"pl": pl, "item": pl.element()}
        to_ragged = to_dense = pl.Series
    elif library == "tf.ragged":
        names["tf"] = tf = optional("tensorflow")
        to_ragged, to_dense = tf.ragged.constant, tf.constant
    else:
        torch = optional("torch")
        names |= {"torch": torch, "nested": torch.nested, "F": torch.nn.functional}
        to_ragged, to_dense = partial(torch.nested.nested_tensor, layout=torch.jagged), torch.tensor
        names["qt"] = to_ragged(RAGGED_DATA["q"]).transpose(1, 2)
    used = compile(call, "migrating.md", "eval").co_names
    names |= {name: to_ragged(data) for name, data in RAGGED_DATA.items() if name in used}
    names |= {name: to_dense(data) for name, data in DENSE_DATA.items() if name in used}
    return eval(call, names)


def as_lists(result):
    if getattr(result, "is_nested", False):
        return [row.tolist() for row in result.unbind()]
    if hasattr(result, "to_list"):
        return result.to_list()
    array = result.numpy() if hasattr(result, "numpy") else result
    return (array.astype(str) if array.dtype == object else array).tolist()


def approximately(lists):
    if isinstance(lists, list):
        return [approximately(each) for each in lists]
    return pytest.approx(lists, rel=1e-6, abs=1e-6) if isinstance(lists, float) else lists


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize(("library", "ours", "theirs"), list(migration_calls()))
def test_a_call_equals_ours(optional, tmp_path, library, ours, theirs):
    path = tmp_path / "x.jsonl"
    rg.save(path, {"x": LISTS})
    expected = run_call(ours, "ragged", optional, path).tolist()
    assert as_lists(run_call(theirs, library, optional, path)) == approximately(expected)
