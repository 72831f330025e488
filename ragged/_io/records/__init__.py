"""The steps from records to tensors that all the formats share.

A source is read as `blocks`, from which `schema` infers the `fields`. Each block then gives its
part of each field, with any `faults`, and `assembly` makes tensors of those.
"""
