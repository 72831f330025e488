"""Every example in the docstrings, the README and docs/ runs."""

import doctest
import inspect
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import ragged as rg
import ragged.paddle
from ragged._cli import main

ROOT = Path(__file__).parents[2]


def public_objects():
    for name in rg.__all__:
        if callable(value := getattr(rg, name)):
            yield name, value
        if inspect.isclass(value) and not issubclass(value, tuple):
            ours = [kind for kind in value.__mro__ if kind.__module__.startswith("ragged")]
            members = (member for kind in ours for member in vars(kind) if member[0] != "_")
            yield from ((f"{name}.{member}", getattr(value, member)) for member in members)


def run_examples(text, name, names):
    test = doctest.DocTestParser().get_doctest(text, names, name, name, 0)
    report = []
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(optionflags=flags).run(test, out=report.append)
    assert not result.failed, "".join(report)
    return result.attempted


def run_page(text, name):
    text = re.sub(r"(?s)```py\n.*?```", "", text)  # the guide's, which test_new_primitives.py runs
    run_examples(re.sub(r"(?m)^```.*$", "", text), name, {})


DOCUMENTED = dict(public_objects(), ragged=rg, paddle=ragged.paddle)
DOCUMENTED |= {f"paddle.{name}": getattr(rg.paddle, name) for name in rg.paddle.__all__}


# What some of the examples need.
MARKS = {
    **dict.fromkeys(["paddle.from_paddle", "paddle.to_paddle"], pytest.mark.paddle),
    **dict.fromkeys(["from_nested", "to_nested", "torch.md"], pytest.mark.torch),
    **dict.fromkeys(["transformers.md", "prefixes.md"], (pytest.mark.torch, pytest.mark.models)),
    "migrating.md": pytest.mark.interop,
}
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def marked(names):
    return [pytest.param(name, marks=MARKS.get(name, ())) for name in names]


@pytest.mark.parametrize("name", marked(DOCUMENTED))
def test_docstring(name):
    assert run_examples(DOCUMENTED[name].__doc__, name, {"rg": rg, "np": np}) > 0


def test_the_docstrings_of_the_transformers_module(transformers):
    import ragged.transformers as module

    for name in module.__all__:
        examples = [inspect.getdoc(each) for each in (module, getattr(module, name))]
        assert ">>>" in examples[1]
        run_examples("\n\n".join(examples), name, {"rg": rg})


@pytest.mark.parametrize("name", marked(PAGES))
def test_page(request, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = PAGES[name]
    if page.name == "migrating.md":
        for library in ("awkward", "polars", "tensorflow"):
            request.getfixturevalue("optional")(library)
    text = page.read_text(encoding="utf-8")
    assert "```python" not in text, "write examples as ```pycon, so that they run"
    if page.name == "README.md":  # the next test has this part
        text = re.sub(r"```pycon\n>>> from ragged.transformers[^`]*```", "", text)
    run_page(text, page.name)


def test_the_navigation_lists_every_page():
    """Zensical's strict build checks links, but neither omitted pages nor missing ones."""
    listed = re.findall(r'"(\w[\w-]*\.md)"', (ROOT / "zensical.toml").read_text(encoding="utf-8"))
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_the_api_pages_index_links_to_every_export():
    """The site's strict build then fails if one of them has no entry."""
    linked = re.findall(r"\(#ragged\.(\w+)\)", PAGES["api.md"].read_text(encoding="utf-8"))
    assert sorted([*linked, "__version__"]) == sorted(rg.__all__)


def test_the_manual_is_short():
    pages = [page for name, page in PAGES.items() if name != "benchmark-results.md"]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) <= 25_000


def test_the_whole_readme(transformers, optional):
    optional("sentence_transformers")
    run_page((ROOT / "README.md").read_text(encoding="utf-8"), "README.md")


@pytest.mark.parametrize(("page", "file"), [("command", "corpus"), ("validation", "chats")])
def test_the_commands_on_a_page(tmp_path, monkeypatch, capsys, page, file):
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/chat_rules.py", tmp_path)
    Path(f"{file}.jsonl").write_text(re.search(r"(?s)```json\n(.*?)```", text)[1])
    examples = re.findall(r"(?s)```console\n\$ ragged (.*?)\n(.*?)```", text)
    assert len(examples) == text.count("```console")
    for arguments, output in examples:
        main(arguments.split())
        assert capsys.readouterr().out == output
