"""Rewrites the generated parts of the manual. Run it after the benchmark, or a change of exports.

A part lies between `<!-- generated: NAME -->` and `<!-- end -->`, where NAME is a function here.
With `--check`, it only fails if one is out of date.
"""

import re
import runpy
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Figure(NamedTuple):
    title: str
    section: str  # of the results page
    row: str  # how it starts there
    is_headline: bool = False
    which: int = 0  # of the ratios in that row


_LINE, _PROMPTS, _LARGE = "One added line", "Shared prompts", "Large inputs"
_BATCH, _CORPUS = "A batch of 32 sentences", "A whole corpus"
_FIGURES = [
    Figure("Encode 2,001 sentences with MiniLM", _LINE, "MiniLM, `encode` of 2,001", True),
    Figure("Encode 32 at a time", _LINE, "MiniLM, `encode` of 32", True),
    Figure("Train MiniLM on pairs", _LINE, "MiniLM, sentence-transformers' trainer", True),
    Figure("Tag with a BERT pipeline", _LINE, "NER pipeline"),
    Figure("Encode one sentence at a time", _LINE, "MiniLM, one sentence"),
    Figure("Score few-shot multiple choice with SmolLM2", _PROMPTS, "Few-shot", True, 1),
    Figure("Score it through `log_probs`", _PROMPTS, "Few-shot", True, 2),
    Figure("Take a step of TRL's `DPOTrainer`", _PROMPTS, "TRL's `DPOTrainer`"),
    Figure("Softmax of 4 million float32, as sentences", _LARGE, "`softmax` | sentences |", True),
    Figure("Expand over those sentences", _LARGE, "`expand` | sentences |", True),
    Figure("Sum them", _LARGE, "`sum` | sentences |"),
    Figure("Sum sentences of vectors of 256", _LARGE, "`sum` | wide |"),
    Figure("Train a compiled model, against padding", _LARGE, "`compiled step, against padded`"),
    Figure("Load ids from JSON Lines", _LARGE, "`load 100 MB of JSON Lines` |"),
    Figure("Load chats of long messages", _LARGE, "`load 100 MB of JSON Lines, long chat`"),
    Figure("Softmax of one batch of 32 sentences", _BATCH, "`softmax` |", True),
    Figure("Expand over that batch", _BATCH, "`expand` |", True),
    Figure("Wrap and pad 32 lists of ids", _BATCH, "`pad(wrap("),
    Figure("Read a small Arrow array", _BATCH, "`from_arrow` |"),
    Figure("Find documents with a test set's 13-grams", _CORPUS, "13-gram"),
    Figure("Read random packed rows, against a memory map", _CORPUS, "1,000 random rows"),
]


def _read(path: str) -> str:
    return (ROOT / path).read_text(encoding="utf-8")


def _ratio(figure: Figure) -> str:
    section = _read("docs/benchmark-results.md").split(f"\n## {figure.section}\n")[1]
    row = next(line for line in section.splitlines() if line.startswith(f"| {figure.row}"))
    ratios = re.findall(r"(\d+\.\d\d)x", row)
    return f"{float(ratios[figure.which]):.1f}x"


def headlines() -> str:
    rows = (f"| {figure.title} | {_ratio(figure)} |" for figure in _FIGURES if figure.is_headline)
    return "\n".join(["| Job | Ratio |", "|---|--:|", *rows])


def highlights() -> str:
    rows, previous = ["| Results | Job | Ratio |", "|---|---|--:|"], ""
    for figure in _FIGURES:
        anchor = figure.section.lower().replace(" ", "-")
        link = f"[{figure.section}](benchmark-results.md#{anchor})"
        shown = "" if figure.section == previous else link
        rows.append(f"| {shown} | {figure.title} | {_ratio(figure)} |")
        previous = figure.section
    return "\n".join(rows)


def exports() -> str:
    """A row for each comment in `__all__`."""
    rows = ["| For | Names |", "|---|---|"]
    groups = re.findall(r'(?m)^    # (.*)\n((?:    ".*\n)+)', _read("ragged/__init__.py"))
    for title, names in groups:
        links = re.sub(r'"(\w+)"', r"[`\1`](#ragged.\1)", " ".join(names.split()))
        rows.append(f"| {title} | {links.removesuffix(',')} |")
    return "\n".join(rows)


def model_types() -> str:
    # Importing it by name would import torch.
    families = runpy.run_path(str(ROOT / "ragged/transformers/_families.py"))["FAMILIES"]
    names = ", ".join(f"`{name}`" for name in sorted(families))
    return textwrap.fill(f"They are these {len(families)}: {names}.", 110, break_on_hyphens=False)


_PARTS: dict[str, Callable[[], str]] = {
    part.__name__: part for part in (headlines, highlights, exports, model_types)
}


def regenerated(text: str) -> str:
    part = r"(?s)(<!-- generated: (\w+) -->).*?(<!-- end -->)"
    return re.sub(part, lambda found: f"{found[1]}\n\n{_PARTS[found[2]]()}\n\n{found[3]}", text)


if __name__ == "__main__":
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        old = page.read_text(encoding="utf-8")
        if (new := regenerated(old)) == old:
            continue
        if "--check" in sys.argv:
            sys.exit(f"{page.name} is out of date: run docs/generate.py")
        page.write_text(new, encoding="utf-8")
