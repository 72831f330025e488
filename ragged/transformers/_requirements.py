"""Fails early, with the reason, if torch or transformers is missing or too old."""

try:
    import torch  # noqa: F401
    import transformers
except ImportError as error:
    message = f"ragged.transformers needs the transformers extra: {error}"
    raise ImportError(message, name=error.name) from error

# With an older one, GPT-2 would be wrong, with no error.
if tuple(map(int, transformers.__version__.split(".")[:2])) < (5, 5):
    message = f"ragged.transformers needs transformers 5.5 or later, not {transformers.__version__}"
    raise ImportError(message)
