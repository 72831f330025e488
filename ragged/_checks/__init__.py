"""Finds the bad records of some files, and the statistics of their lengths. It prints nothing."""
