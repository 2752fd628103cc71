"""Read tables from files, for the command and for `read_dataset`, and write predictions.

A file's way to `RawData`:

listing.py      The files that a path, a folder or a pattern stands for.
parts.py        Each file's kind, and a local copy (copies.py) if it is a pipe or remote.
                other_formats.py names the kinds that are refused.
unpacking.py    Its bytes or its text, whether it is compressed or not.
csv/            Blocks of rows from CSV. workbooks/ and json_lines.py give such blocks of text too;
                columnar.py and libsvm.py read the other kinds.
source.py       The blocks of all files, as one table.
table_file.py   Its columns, parsed as numbers, times or words as they are asked for.
unlabelled.py   Its rows without a label, which are counted and refused, or left out.
features.py     Which of these each feature is; labels.py and roles.py read the other columns.
labelled.py     `read_whole`, which does all of the above, as options.py and hints.py say.

pieces.py and shares.py divide the same work among a cluster's workers.
"""
