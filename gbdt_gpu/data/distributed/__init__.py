"""Tables whose rows are spread over several workers, in numbered blocks such as Dask's partitions.

sharding.py      `share_of`, the way in: one worker's blocks as training data.
shared_input.py  The blocks' features, with the column types that all workers agree on.
"""
