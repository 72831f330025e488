"""Turns what users give into values of one dtype, and loses nothing on the way."""
