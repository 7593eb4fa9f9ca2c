"""Tables: the Parquet ones, and those that people read."""
