"""Files with a token to a line: CoNLL-U, and the looser formats of the CoNLL tasks."""
