"""The back end for CuPy arrays, which is in `backend.py`.

Every module here imports CuPy except `limits.py` and `tables.py`, which work on the host alone.
"""
