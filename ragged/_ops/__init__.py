"""The public operations, one family to a file, each written once over the back ends."""
