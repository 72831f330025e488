"""Arrow and files. `interchange` and `files` are the way in, and import the rest when needed."""
