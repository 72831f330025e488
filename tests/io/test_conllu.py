import gzip

import pytest

import ragged as rg
from tests.support.helpers import assert_identical

FILE_NAME = "x.conllu"
TREEBANK = """\
# newdoc id = first
# text = Don't
1-2|Don't|_|_|_|_|_|_|_|_
1|Do|do|AUX|VBP|Mood=Imp|0|root|0:root|_
2|n't|not|PART|_|_|1|advmod|1:advmod|SpaceAfter=No
2.1|go|go|VERB|_|_|_|_|_|_

1|#|#|SYM|_|_|0|root|_|_

# newdoc
1|caf\u00e9 cr\u00e8me|_|NOUN|_|_|0|root|_|_

""".replace("|", "\t")


def test_the_columns_are_fields_of_documents_and_sentences(saved):
    fields = rg.load(saved(TREEBANK))
    assert " ".join(fields) == "id form lemma upos xpos feats head deprel deps misc"
    for name, expected in {
        "form": [[["Do", "n't"], ["#"]], [["caf\u00e9 cr\u00e8me"]]],
        "feats": [[["Mood=Imp", "_"], ["_"]], [["_"]]],
        "head": [[[0, 1], [0]], [[0]]],
    }.items():
        assert_identical(fields[name], rg.tensor(expected, names=("doc", "sent")))
    batches = rg.iter_batches(saved(TREEBANK), 1, "id")
    assert [batch["id"].tolist() for batch in batches] == [[[[1, 2], [1]]], [[[1]]]]


def test_files_as_people_save_them(saved):
    expected = rg.load(saved(TREEBANK))
    for data in (
        TREEBANK.replace("\n", "\r\n").encode("utf-8-sig"),
        TREEBANK.replace("\n", "\r").encode("utf-16"),
        TREEBANK.replace("\n\n", "\n \t\n\n").replace("# newdoc", "\ufeff#newdoc").rstrip(),
    ):
        assert_identical(rg.load(saved(data)), expected)
    assert_identical(rg.load(saved(gzip.compress(TREEBANK.encode()), "x.conllu.gz")), expected)


def test_words_with_no_heads(saved):
    path = saved(TREEBANK.replace("0\troot", "_\t_"))
    with pytest.raises(rg.RaggedError, match=r'head\[0\]\[0\]: null .* fill={"head": -1}'):
        rg.load(path)
    assert rg.load(path, fill={"head": -1})["head"].values.tolist() == [-1, 1, -1, -1]
    with pytest.raises(rg.RaggedError, match=r'fill={"head": -1} reads it as -1$'):
        rg.load(saved("1\ta" + "\t_" * 8), nulls="empty")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TREEBANK.replace("\tnot\tPART", ""), "line 5: it does not have the 10 tab-separated"),
        (TREEBANK.replace("\n\n1\t#", "\n1\t#"), "line 7: the id should be 3, not 1"),
        (
            TREEBANK.replace("\t1\tadvmod", "\tx\tadvmod"),
            "line 5: the head should be a number or '_', not 'x'",
        ),
        (TREEBANK.encode("latin-1"), "line 11: it is not UTF-8"),
    ],
    ids=["columns", "no blank line", "head", "encoding"],
)
def test_a_bad_line_is_named(saved, run, data, message):
    with pytest.raises(rg.RaggedError, match=message):
        rg.load(saved(data), "form")
    code, output = run("check", saved(data))
    assert (code, output.endswith("1 of 2 records has faults\n")) == (1, True)


def test_declared_columns(saved):
    text = "# global.columns = FORM ID PARSEME:MWE\n\n# a|b|c\nHi|1|*\n#|2|1:VID\n\n"
    text += "# global.columns = ID PARSEME:MWE FORM\n1|*|Yes\n"
    fields = rg.load(saved(text.replace("|", "\t")))
    assert {name: x.tolist() for name, x in fields.items()} == {
        "form": [[["Hi", "#"], ["Yes"]]],
        "id": [[[1, 2], [1]]],
        "parseme:mwe": [[["*", "1:VID"], ["*"]]],
    }
    with pytest.raises(rg.RaggedError, match="line 4: the columns change"):
        rg.load(saved("# global.columns = FORM\nHi\n\nYes\n# global.columns = LEMMA\n"))
    with pytest.raises(rg.RaggedError, match="a name of its own"):
        rg.load(saved("# global.columns = FORM FORM\n"))


@pytest.mark.parametrize("text", ["a  b", " a ", "\u00a0", "a\u2028b", "a\x0cb", "_", ""])
def test_a_field_is_read_as_it_is_written(saved, text):
    fields = rg.load(saved("\t".join(["1", text, text, *"___", "0", "root", "_", text]) + "\r\n"))
    assert [fields[name].values[0] for name in ("form", "lemma", "misc")] == [text] * 3
