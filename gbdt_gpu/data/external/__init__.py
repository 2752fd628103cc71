"""Tables that stay on disk.

batches.py          `join_batches`, the way in: the arguments of one `Dataset` from many batches.
on_disk.py          Builders of an `InputTable` whose values lie in a temporary file.
temporary_files.py  That file, and the columns and blocks in it.
"""
