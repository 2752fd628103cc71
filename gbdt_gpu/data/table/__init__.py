"""Step 1: read what a user passes as X into columns of numbers, categories and times.

inputs.py       `as_input`, the way in, and `InputTable`, its result.
frames.py       The columns of a pandas, Polars, Arrow or cuDF frame.
dict_rows.py    The columns of one row as a dict, or of a list of them.
values.py       `read_column`: one NumPy or Arrow column as numbers, categories or times.
objects.py      The same for a column of Python objects.
categories.py   `CategoryColumn`, and how it is matched with a model's.
times.py        Dates, times and durations as seconds.
columns.py      Numeric columns that are read in place, a page at a time.
host_tables.py  `HostTable`, which holds such columns or a matrix.
sparse.py       A SciPy matrix as a table.
on_disk.py      Builders of a table whose values lie in a temporary file (temporary_files.py).
sentinels.py    Values such as -999 that the user has declared missing.
joining.py      One column from its batches or partitions.
names.py        Column names that LightGBM or XGBoost has rewritten.
spellings.py    The number or interval that a category's text spells.
text/           Whole columns of numbers or dates that are written as text.
"""
