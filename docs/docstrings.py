"""Prepares the docstrings for the API page."""

import re
from typing import Any

import griffe


class FenceExamples(griffe.Extension):
    """Markdown would take the examples for quotations."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            example = r"(?m)^>>> .*(\n.+)*"
            obj.docstring.value = re.sub(example, r"```pycon\n\g<0>\n```", obj.docstring.value)


class AddIndex(griffe.Extension):
    """A table of the public names, with a row for each comment in `__all__`."""

    def on_module_instance(self, *, mod: griffe.Module, **_: Any) -> None:
        if mod.path == "ragged":
            rows = ["| For | Names |", "|---|---|"]
            for title, names in re.findall(r'(?m)^    # (.*)\n((?:    ".*\n)+)', mod.source):
                links = re.sub(r'"(\w+)"', r"[`\1`](#ragged.\1)", " ".join(names.split()))
                rows.append(f"| {title} | {links.removesuffix(',')} |")
            mod.docstring.value += "\n\n" + "\n".join(rows)
