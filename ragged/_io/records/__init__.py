"""What every source of records has in common, be it Arrow, JSON or CoNLL-U.

A source is read as `blocks`. A `survey` of them all settles the `fields`. Each block then gives its
part of each field, with any `faults`, and `assembly` makes tensors of those.
"""
