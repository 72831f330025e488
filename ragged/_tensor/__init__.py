"""The tensor: its class, how it is built and printed, and what its operators do."""
