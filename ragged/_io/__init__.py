"""Files and other libraries' data. Each format is imported only when it is needed.

A format is one entry of `formats.py`, with its reader and writer. To load, `shards.py` finds the
files, each reader gives blocks, and `loading.py` drives the steps of `records/` over them. It
assumes the schema of the first block, and reads again only if a later one changes it. `check` puts
a consumer of its own in place of the last step.

To save, `records/shape.py` puts the fields back into a tree of objects and lists, and `Writer`
hands each batch to the format's writer.
"""
