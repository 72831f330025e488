"""From tokenizer to model and back: words and pieces, windows, packing and batching."""
