"""Rules for a file of chats. Copy it, change it to suit your data, and run it in your CI:

    ragged check chats.jsonl --rules chat_rules.py

It expects records such as this, in which a message's spans count characters of its content:

    {"messages": [{"role": "user", "content": "I'm in Oslo", "spans": [{"start": 7, "end": 11}]},
                  {"role": "assistant", "content": "Lovely!", "spans": []}]}

Each public function is a rule, and its docstring is what a fault says. It gets a batch of records,
and gives a bool for each record, message or span. If only some messages have the key "spans", add
`--nulls empty`.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

import ragged as rg

Chats = Mapping[str, rg.RaggedTensor]


def known_roles(chats: Chats) -> rg.RaggedTensor:
    """A role is system, user or assistant."""
    roles = chats["messages.role"]
    return (roles == "system") | (roles == "user") | (roles == "assistant")


def turns(chats: Chats) -> rg.RaggedTensor:
    """After any system message, the user and the assistant take turns."""
    roles = chats["messages.role"]
    is_user, is_assistant = roles == "user", roles == "assistant"
    is_out_of_turn = (
        ((roles == "system") & (rg.positions(roles) > 0))
        | (is_user & rg.shift(is_user))
        | (is_assistant & ~rg.shift(is_user))
    )
    return ~is_out_of_turn


def last_message(chats: Chats) -> NDArray[np.bool_]:
    """A chat ends with the assistant."""
    return np.asarray(rg.last(chats["messages.role"] == "assistant", empty=False))


def no_empty_message(chats: Chats) -> rg.RaggedTensor:
    """No message is empty."""
    content = chats["messages.content"]
    return (content != "") & ~content.map(np.strings.isspace)


def spans_within_text(chats: Chats) -> rg.RaggedTensor | NDArray[np.bool_]:
    """A span lies within its message."""
    if "messages.spans.end" not in chats:  # no message of this file has a span
        return np.ones(len(chats["messages.role"]), bool)
    ends, starts = chats["messages.spans.end"], chats["messages.spans.start"]
    characters = chats["messages.content"].map(np.strings.str_len)
    return (starts >= 0) & (starts <= ends) & (ends <= rg.expand(characters, ends))
