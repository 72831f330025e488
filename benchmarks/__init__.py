"""Times ragged beside its peers. Run it with `python -m benchmarks`."""
