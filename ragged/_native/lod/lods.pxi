# Reads and builds a LoD, for the steps that every operation takes.
#
# The class stays in Python, where torch.compile can follow it, and is handed over on import.

from ragged._arguments import as_integer
from ragged._errors import RaggedError, describe_level

cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object, void*) except? -1

cdef type LoD
cdef object NO_LEVELS
cdef Slot LEVELS, NAMES, IN_ITEMS


def use_lod_class(type kind, object no_levels):
    global LoD, NO_LEVELS, LEVELS, NAMES, IN_ITEMS
    LoD, NO_LEVELS = kind, no_levels
    LEVELS, NAMES, IN_ITEMS = Slot(kind, "_levels"), Slot(kind, "_names"), Slot(kind, "_in_items")


cdef inline tuple levels_in(object lod):
    return LEVELS.of(lod)


cdef inline tuple names_in(object lod):
    return NAMES.of(lod)


cpdef trusted_lod(tuple levels, tuple names):
    """A LoD from levels that are known to fit together. Nothing is checked."""
    if not levels:
        return NO_LEVELS
    lod = new_object(LoD)
    LEVELS.fill(lod, levels)
    NAMES.fill(lod, names)
    IN_ITEMS.fill(lod, {})
    return lod


cpdef Py_ssize_t level_index(object lod, object level) except -1:
    """The index from 0 of a level that a user gave by name or by number."""
    cdef Py_ssize_t index, depth = len(levels_in(lod))
    if isinstance(level, str):
        if level in names_in(lod):
            return names_in(lod).index(level)
    else:
        level = level if type(level) is int else int(as_integer(level, "level"))
        index = PyNumber_AsSsize_t(level, NULL)  # which clips a huge one
        if -depth <= index < depth:
            return index + depth if index < 0 else index
    levels = ", ".join([describe_level(i, names_in(lod)) for i in range(depth)])
    raise RaggedError(f"there is no level {level!r}; this has {levels}")


cpdef in_items(object lod, object level):
    """The sequences of a level, with offsets that count items rather than children."""
    cdef tuple levels = levels_in(lod)
    cdef Py_ssize_t index = level_index(lod, level)
    if index == len(levels) - 1:
        return levels[index]
    cdef dict known = IN_ITEMS.of(lod)
    if index not in known:
        known[index] = levels[index].counted_in(in_items(lod, index + 1))
    return known[index]


def outer_lod(object lod, Py_ssize_t depth):
    return trusted_lod(levels_in(lod)[:depth], names_in(lod)[:depth])


def named_after(object lod, *others):
    """`lod`, with each level named by the first of `others` to name it, or else as it was."""
    return with_names_of(lod, others)


cdef with_names_of(object lod, tuple others):
    cdef tuple own = names_in(lod)
    for source in others:
        if names_in(source) is not own and names_in(source) != own:
            break
    else:
        return lod
    cdef list names = [None] * len(own)
    for source in (*others, lod):
        for level, name in enumerate(names_in(source)[:len(own)]):
            if names[level] is None and name not in names:
                names[level] = name
    return lod if tuple(names) == own else trusted_lod(levels_in(lod), tuple(names))


cpdef bint surely_agree(object a, object b, Py_ssize_t depth=-1) except -1:
    """Whether the batch size and the outer `depth` levels agree: by default, all they share.

    Of traced LoDs, that may not be known until later.
    """
    if a is b:
        return True
    cdef tuple ours = levels_in(a), theirs = levels_in(b)
    if depth == 0:
        return ours[0].count == theirs[0].count
    cdef Py_ssize_t i, shared = min(len(ours), len(theirs))
    for i in range(shared if depth < 0 else min(depth, shared)):
        if not are_the_same(ours[i], theirs[i]):
            return False
    return True


cdef bint are_the_same(object level, object other) except -1:
    if type(level) is Segments:  # which has a way in that needs no look-up
        return (<Segments>level).same_as(other)
    return level.same_as(other)
