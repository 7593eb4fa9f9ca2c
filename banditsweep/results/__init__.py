"""The output folder: the store, tables, statistics, figures and the report."""
