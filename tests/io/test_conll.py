from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg

FILE_NAME = "x.conll"
STORED = Path(__file__).parents[1] / "data/stored"
NEWS = """\
-DOCSTART- -X- O

Rain NN O
# SYM O
caf\u00e9\u00a0bar NN B-ORG

# SYM O
#1 CD O

-DOCSTART- -X- O

Oslo NNP B-LOC
"""
WORDS = [[["Rain", "#", "caf\u00e9\u00a0bar"], ["#", "#1"]], [["Oslo"]]]
TAGS = [[["O", "O", "B-ORG"], ["O", "O"]], [["B-LOC"]]]
TABS = NEWS.replace(" ", "\t")
VARIANTS = {
    "spaces": NEWS,
    "tabs": TABS,
    "Windows": NEWS.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": TABS.encode("utf-16"),
    "lined up": NEWS.replace(" ", "   ").replace("\n", " \n"),
    "trailing tabs": TABS.replace("\n", "\t\n") + "\n\n",
    "no blank lines": NEWS.replace("-X- O\n\n", "-X- O\n").replace("\n\n-", "\n-").strip(),
    "comments": TABS.replace("Rain", "# sent_id = 1\n#\n# text = a\tb\tc\n# a\tremark\nRain"),
    "comments as wide": NEWS.replace(
        "Rain", "# id 1\tdomain=en\n# a= b\n# id 1-2\n# two more words\nRain"
    ),
    "newdoc": TABS.replace("-DOCSTART-\t-X-\tO\n\n", "# newdoc id = 1\n"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(saved, variant):
    for name, options in (("x.iob2", {}), ("x.bio", {}), ("train.txt", {"format": "conll"})):
        fields = rg.load(saved(VARIANTS[variant], name), **options)
        assert (list(fields), fields["0"].lod.names) == (["0", "1", "2"], ("doc", "sent"))
        assert (fields["0"].tolist(), fields["2"].tolist()) == (WORDS, TAGS)


@pytest.mark.parametrize("name", ["x.conll", "x.conllup"])
def test_declared_columns(saved, name):
    fields = rg.load(saved("# global.columns = ID FORM NER\n1\tNew York\tB-LOC\n", name))
    assert fields.tolist() == [{"id": [[1]], "form": [["New York"]], "ner": [["B-LOC"]]}]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a O\nNew York O\n", "line 2: it does not have the 2 space-separated columns, but 3"),
        ("a\tO\n\n#tag\n", "line 3: it does not have the 2 tab-separated columns, but 1"),
        ("a NN O\n# O\n", "line 2: it does not have the 3"),
        ("a\tO\n\n# 1\tO\n", "line 3: it could be a comment or a token"),
        (b"a O\ncaf\xe9 O\n", "line 2: it is not UTF-8"),
    ],
)
def test_a_bad_line_is_named(saved, data, message):
    with pytest.raises(rg.RaggedError, match=message):
        rg.load(saved(data))


TOKENS = [
    "a",
    "#",
    "#x",
    "# x",
    "#newdoc",
    "a b",
    " ",
    "",
    "=",
    "-DOCSTART-",
    "a\n",
    "\ufeff",
    "\xa0",
    "\0",
]


@given(data=st.data(), names=st.sampled_from([["0", "1"], ["word"], ["word", "pos", "tag"]]))
def test_what_is_saved_is_read_back_or_refused(tmp_path, data, names):
    lengths = [*data.draw(st.lists(st.lists(st.integers(1, 2), max_size=2), max_size=2)), [1]]
    lod = rg.LoD.from_lengths([list(map(len, lengths)), [n for each in lengths for n in each]])
    size = {"min_size": lod.num_items, "max_size": lod.num_items}
    tokens = st.lists(
        st.sampled_from(data.draw(st.lists(st.sampled_from(TOKENS), min_size=1, max_size=2))),
        **size,
    )
    records = rg.Records({n: rg.RaggedTensor(np.array(data.draw(tokens), "T"), lod) for n in names})
    try:
        rg.save(tmp_path / "x.conll", records)
    except rg.RaggedError:
        assert {*np.concatenate([x.values for x in records.values()])} - {*TOKENS[:3], "a b", "="}
    else:
        assert rg.load(tmp_path / "x.conll").tolist() == records.tolist()


def test_tokens_that_look_like_marks(saved):
    fields = rg.load(saved("a\tb\tO\n# 1\tc\tO\n\t-DOCSTART-\tO\n"))
    assert fields["0"].tolist() == [[["a", "# 1", ""]]]


def test_what_is_written(tmp_path):
    rg.save(path := tmp_path / "x.conll", {"0": [["a", "b"], ["c"]], "1": [[1, 2], [3]]})
    assert path.read_bytes() == b"a\t1\nb\t2\n\nc\t3\n\n"
    assert rg.load(STORED / "tagged.conll").tolist() == rg.Records(word=WORDS, tag=TAGS).tolist()
    treebank = rg.load(Path(__file__).parents[2] / "examples/sample.conllu")
    rg.save(path, treebank)
    assert rg.load(path).tolist() == treebank.tolist()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"a": [["x"], []]}, "sequence 1 is empty"),
        ({"a": [["x"]], "b": [["x", "y"]]}, "a and b differ"),
        ({"a": ["x"]}, "has shape"),
        ({"a b": [["x"]]}, "no spaces"),
        ({"id": [[7]]}, "count from 1"),
        ({"head": [["x"]]}, "heads are integers"),
        ({"a": [["x\0y"]]}, "would not be read back"),
        ({"a": [[b"x"]]}, "only strings and numbers"),
        ({"a": [["x", "y\tz"]]}, "sequence 0, item 1 of a would not be read back"),
    ],
)
def test_what_conll_cannot_hold(tmp_path, fields, message):
    with pytest.raises((rg.RaggedError, TypeError), match=message):
        rg.save(tmp_path / "x.conll", fields)


@pytest.mark.parametrize(("name", "text"), [("x.csv", "a,b\n1,2\n"), ("x.tsv", "a\tb\n1\t2\n")])
def test_the_advice_for_a_table_works(saved, name, text):
    with pytest.raises(rg.RaggedError, match="format is unknown") as caught:
        rg.load(saved(text, name))
    call = str(caught.value).partition("For a table, use ")[2]
    assert eval(call, {"ragged": rg, "pyarrow": pyarrow}).tolist() == [{"a": 1, "b": 2}]


def test_options_that_do_not_apply(saved):
    with pytest.raises(rg.RaggedError, match="format must be one of arrow, "):
        rg.load(saved(NEWS), format="csv")
    with pytest.raises(rg.RaggedError, match="use columns="):
        rg.load(saved(NEWS), field="0")
