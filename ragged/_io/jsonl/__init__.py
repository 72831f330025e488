"""JSON Lines, and JSON files that are one array of records."""
