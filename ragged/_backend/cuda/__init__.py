"""The back end for CuPy arrays, which is in `backend.py`.

Every module here imports CuPy except `limits.py`, which needs none.
"""
