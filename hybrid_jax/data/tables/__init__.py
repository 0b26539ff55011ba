"""The one place that reads a table, in three steps.

`files` finds the files, `formats` gives each one's cells a block at a time, and `table` gathers
the blocks. `columns` then reads a column of cells as numbers, labels or times.
"""
