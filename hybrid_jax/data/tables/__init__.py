"""The one place that reads a table: CSV, TSV, xlsx, Parquet, JSON Lines or a data frame.

`sources.open_table` gives a `Table`, and `columns.read_columns` turns it into arrays.
"""
