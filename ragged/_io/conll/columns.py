"""The columns of a CoNLL file: how a line is cut into them, and which lines are comments."""

import re
from typing import NamedTuple

from ragged._errors import RaggedError

DOCUMENT_START = b"-DOCSTART-"
DECLARATION = re.compile(rb"#\s*global\.columns\s*=(.*)")
_COMMENT = re.compile(rb"# (.*=|(id|newdoc|newpar)\b)")
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_NOT_A_WORD = re.compile(r"[0-9]+[-.][0-9]+")  # a multiword range (3-4) or an empty node (6.1)


class Columns(NamedTuple):
    names: tuple[str, ...]
    # Otherwise any run of spaces or tabs separates them.
    by_tabs: bool = True
    # In CoNLL-U, any line that starts "# " is a comment.
    is_treebank: bool = False

    def declared(self, declaration: bytes, line: int) -> "Columns":
        names = tuple(declaration.decode(errors="replace").lower().split())
        if not names or len(set(names)) < len(names):
            raise RaggedError(
                f"line {line}: global.columns must give each column a name of its own"
            )
        return self._replace(names=names, by_tabs=self.by_tabs or len(names) == 1)

    def split(self, text: bytes) -> list[bytes]:
        return text.split(b"\t" if self.by_tabs else None)

    def is_comment(self, text: bytes, follows_a_word: bool) -> bool:
        """Where the first column is not the id, a word may be "#" or start with it."""
        if not text.startswith(b"#") or self.names[0] == "id":
            return text.startswith(b"#")
        fits = len(self.split(text)) == len(self.names)
        if text == b"#" or not text.startswith(b"# "):
            is_remark = text == b"#" or len(text.split()) > 1 or b"=" in text
            return is_remark and not (fits or follows_a_word or b"\t" in text)
        if self.is_treebank or (self.by_tabs and (not fits or len(self.names) == 1)):
            return True
        return not follows_a_word and (not fits or bool(_COMMENT.match(text)))

    def word(self, row: bytes, number: int) -> dict[str, object] | None:
        """The fields of what should be the word with that `number`, or None if it is no word."""
        texts = [text.decode() for text in self.split(row)]
        if len(texts) != len(self.names):
            columns = f"{len(self.names)} {'tab' if self.by_tabs else 'space'}-separated columns"
            raise RaggedError(f"it does not have the {columns}, but {len(texts)}")
        if number == 1 and texts[0].startswith("# "):
            raise RaggedError(
                "it could be a comment or a token; give a comment an =, or a token no space"
            )
        written = dict(zip(self.names, texts, strict=True))
        word: dict[str, object] = {**written}
        if "id" in written:
            if _NOT_A_WORD.fullmatch(written["id"]):
                return None
            if written["id"] != str(number):
                shown = written["id"] if written["id"].isdecimal() else repr(written["id"])
                raise RaggedError(f"the id should be {number}, not {shown}")
            word["id"] = number
        if (head := written.get("head")) is not None:
            if head != "_" and not _INTEGER.fullmatch(head):
                raise RaggedError(f"the head should be a number or '_', not {head!r}")
            word["head"] = None if head == "_" else int(head)
        return word


TREEBANK = Columns(
    ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"),
    is_treebank=True,
)


def numbered_like(text: bytes) -> Columns:
    """The columns of a file that has this line for a word, and that declares none."""
    by_tabs = b"\t" in text
    count = len(Columns((), by_tabs).split(text))
    return Columns(tuple(map(str, range(max(count, 1)))), by_tabs)
