"""The back end for CuPy arrays, which is in `backend.py`.

Every module here imports CuPy except `limits.py` and `tables.py`, which work on the host alone.

The launch code takes a `Stream`, which allocates and uploads for CuPy or for torch, and sees
either's arrays as a `View`. `tables.py` bins sequences by length, and `plans.py` uploads the
result. `team.cuh` gives each sequence a thread, a few lanes, a warp or a block, and `recipes.cuh`
says what to compute. `launch.py` passes them `limits.py` as macros.

List a new kernel in tests/support/emulator/instantiations.py.
"""
