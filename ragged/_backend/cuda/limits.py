"""The sizes by which the kernels divide their work. `launch.py` passes them as macros."""

THREADS = 256  # in a block
CHAIN = 16  # for accuracy, no thread adds more terms than this in a row
BLOCK_ITEMS = THREADS * CHAIN  # the single numbers that one block takes
COLUMN_ITEMS = CHAIN * CHAIN  # the rows of wider items that one thread takes, for one column
PACK_SEQUENCES = 2048  # the short sequences that one block takes
