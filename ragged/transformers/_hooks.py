"""The forward hooks that a model has if it was pickled after `forward` of version 0.2.0 saw it.

Loading needs their names. They have nothing left to do.
"""


def read_segments(*_: object) -> None:
    pass


def pool_each_sequence(*_: object) -> None:
    pass
