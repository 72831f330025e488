"""Other libraries' protocols: NumPy's and torch's functions, and the `hooks` into torch."""
