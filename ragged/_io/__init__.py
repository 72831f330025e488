"""Files and other libraries' data. `arrow` and `jsonl` are imported only when they are needed."""
