"""Tables that stay on disk.

batch_arguments.py  `join_batches`, the way in: the arguments of one `Dataset` from many batches.
batches.py          The batches' features: checked against each other, and joined column by column.
on_disk.py          Builders of an `InputTable` whose values lie in a temporary file.
temporary_files.py  That file, and the columns and blocks in it.
"""
