"""The public data sets, and getting their files."""
