"""What records should load as, worked out on plain lists and dicts."""


def as_lists(fields):
    return {name: x.tolist() for name, x in fields.items()}


def value_at(value, keys, depth, fill=None):
    """A field of one record, given the keys that lead to it and how many lists are on the way."""
    if isinstance(value, list) and depth:
        return [value_at(item, keys, depth - 1, fill) for item in value]
    if value is None:
        return [] if depth else fill
    if not keys:
        return value
    inner = value[int(keys[0])] if isinstance(value, list) else value.get(keys[0])
    return value_at(inner, keys[1:], depth, fill)


def names_in(value, keys=()):
    """The dotted name of each item that is not null, as if no list were a tuple."""
    if isinstance(value, dict):
        return {name for key, inner in value.items() for name in names_in(inner, (*keys, key))}
    if isinstance(value, list):
        return {name for item in value for name in names_in(item, keys)}
    return set() if value is None else {".".join(keys)}
