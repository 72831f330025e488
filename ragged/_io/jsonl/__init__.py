"""JSON Lines, and JSON files whose records are in an array, under a key or spread over lines."""
