# Picks sequences, with all that is beneath them.
#
# `levels` are those from the picked sequences down. With none, it is items that are picked.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

import numpy as np


cpdef tuple gather(object backend, object values, tuple levels, object indices):
    """The values and levels of copies of those at `indices`."""
    if not levels:
        return backend.rows_at(values, indices), ()
    starts, picked = picked_level(levels[0], indices)
    values, below = gather_ranges(backend, values, levels[1:], starts, picked, 1)
    return values, (picked,) + below


cdef tuple gather_ranges(backend, values, tuple levels, starts, Segments ranges, int64_t step):
    """Those at `starts[s] + k * step`, for each child k of each sequence s of `ranges`."""
    if levels:
        return gather(backend, values, levels, range_indices(starts, ranges, step))
    return backend.ranges_at(values, starts, ranges, step), ()


cdef tuple view(object values, tuple levels, int64_t start, int64_t stop):
    """Those from `start` to `stop`, sharing their values."""
    kept, start, stop = levels_between(levels, start, stop)
    return values[start:stop], kept


def views_between(object values, object offsets):
    """Yields a view of the rows between each offset and the next."""
    cdef cnp.ndarray bounds = as_integers(offsets)
    cdef const int64_t* ends = integers_in(bounds)
    cdef Py_ssize_t i
    for i in range(bounds.shape[0] - 1):
        yield values[ends[i]:ends[i + 1]]


def follow_key(
    object backend, object values, object lod, list entries, object describe, object read_bound
):
    """The values and LoD that the entries for the batch and ragged axes select.

    If they select one item, that is the one row of the values, and the LoD is None. For an error,
    `describe(lod, the entries that were followed, sequence, length)` names a sequence.
    `read_bound(bound, the LoD so far, level)` reads a bound of a slice that is no int.
    """
    for entry in entries:
        if not is_everything(entry):
            break
    else:
        return values, lod
    cdef Cursor cursor = Cursor.__new__(Cursor)
    cursor.backend, cursor.values, cursor.source, cursor.describe = backend, values, lod, describe
    cursor.levels = [even_level(1, levels_in(lod)[0].count), *levels_in(lod)]
    cursor.names = [None, *names_in(lod)]
    cursor.followed, cursor.read_bound = [], read_bound
    cursor.follow(entries)
    if not cursor.levels:
        return cursor.values, None
    return cursor.values, trusted_lod(tuple(cursor.levels[1:]), tuple(cursor.names[1:]))


cdef bint is_everything(object entry) except -1:
    return isinstance(entry, slice) and entry.start is entry.stop is entry.step is None


@cython.final
@cython.internal
cdef class Cursor:
    """Applies a key from the outside in.

    The batch is treated as one more level, with a single sequence, so that every axis picks among
    the children of a level: `levels[axis]`.
    """

    cdef object backend, values, source, describe, read_bound
    cdef list levels, names, followed
    cdef Py_ssize_t axis

    cdef follow(self, list entries):
        cdef Py_ssize_t points = count_points(entries)
        cdef bint has_points = False
        for entry in entries:
            if entry is None:
                self.add_axis()
            elif isinstance(entry, slice):
                if is_per_sequence(entry.start) or is_per_sequence(entry.stop):
                    entry = slice(self.bound(entry.start), self.bound(entry.stop), entry.step)
                self.take_slice(entry)
            elif isinstance(entry, int):
                self.take_one(entry)
            else:
                positions = self.as_positions(entry)
                if len(positions) != points:
                    positions = np.broadcast_to(positions, points)
                # The first array makes an axis of points, and the others give their coordinates.
                if has_points:
                    self.take_own(positions)
                else:
                    self.take_many(positions)
                has_points = True
            self.followed.append(entry)

    cdef Segments level(self):
        return self.levels[self.axis]

    cdef tuple below(self):
        return tuple(self.levels[self.axis + 1:])

    cdef bound(self, object given):
        if not is_per_sequence(given):
            return given
        if self.axis == 0:
            raise TypeError(f"a slice of the batch takes integers, not {type(given).__name__}")
        lod = trusted_lod(tuple(self.levels[1:]), tuple(self.names[1:]))
        return self.read_bound(given, lod, self.axis - 1)

    cdef keep(self, Segments level, tuple picked):
        """Moves on with what was picked. The axis becomes `level`, or with None disappears."""
        self.values, below = picked
        if level is None:
            self.levels[self.axis:] = below
            del self.names[self.axis]
        else:
            self.levels[self.axis:] = (level,) + below
            self.axis += 1

    cdef keep_copies(self, Segments level, cnp.ndarray positions):
        """`positions` has a row for each sequence, or one for them all."""
        children = children_at(self.level(), positions)
        if children is None:
            self.refuse(positions)
        self.keep(level, gather(self.backend, self.values, self.below(), children))

    cdef add_axis(self):
        self.levels.insert(self.axis, even_level(self.level().count, 1))
        self.names.insert(self.axis + 1, None)
        self.axis += 1

    cdef take_slice(self, slice entry):
        if is_everything(entry):
            self.axis += 1
            return
        starts, kept, step = sliced_level(self.level(), entry)
        if self.axis == 0 and entry.step in (None, 1):
            self.keep(kept, view(self.values, self.below(), starts[0], starts[0] + kept.total))
        else:
            picked = gather_ranges(self.backend, self.values, self.below(), starts, kept, step)
            self.keep(kept, picked)

    cdef take_one(self, object position):
        """The same child of each sequence."""
        count = self.level().total
        if self.axis == 0 and -count <= position < count:
            position %= count
            self.keep(None, view(self.values, self.below(), position, position + 1))
        else:
            self.keep_copies(None, np.array(position, ndmin=2))

    cdef take_own(self, cnp.ndarray positions):
        """One child of each sequence, at the position for each point in turn."""
        self.keep_copies(None, np.resize(positions, (self.level().count, 1)))

    cdef take_many(self, cnp.ndarray positions):
        """The same positions in every sequence."""
        self.keep_copies(even_level(self.level().count, len(positions)), positions[None])

    cdef as_positions(self, cnp.ndarray entry):
        """An index array as integers. A mask must be as long as every sequence."""
        if not is_mask(entry):
            return entry
        level = self.level()
        if level.count and not level.shortest == level.longest == len(entry):
            wrong = np.argmax(level.lengths != len(entry))
            raise IndexError(f"a mask of length {len(entry)} does not fit {self.name(wrong)}")
        return entry.nonzero()[0]

    cdef refuse(self, cnp.ndarray positions):
        lengths = self.level().lengths[:, None]
        missing = (positions >= lengths) | (positions < -lengths)
        sequence, column = np.unravel_index(missing.argmax(), missing.shape)
        position = np.broadcast_to(positions, missing.shape)[sequence, column]
        raise IndexError(f"index {position} is out of range for {self.name(sequence)}")

    cdef name(self, object sequence):
        length = int(self.level().lengths[sequence])
        return self.describe(self.source, self.followed, int(sequence), length)


cdef Py_ssize_t count_points(list entries) except -1:
    """The length that the index arrays broadcast to."""
    cdef list sizes = [
        int(np.count_nonzero(entry)) if is_mask(entry) else len(entry)
        for entry in entries
        if cnp.PyArray_Check(entry)
    ]
    cdef list others = [size for size in sizes if size != 1]
    if others and min(others) != max(others):
        raise IndexError(f"index arrays of lengths {sorted(set(sizes))} do not broadcast together")
    return others[0] if others else 1
