"""Finds the bad records of some data, and describes its fields. It prints nothing."""
