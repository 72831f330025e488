"""Lets the functions of NumPy and torch take a tensor, where they keep its items apart."""
