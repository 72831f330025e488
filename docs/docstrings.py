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
