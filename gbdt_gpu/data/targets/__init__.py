"""Step 2: labels, weights, offsets and queries, and exact sums over them.

targets.py           `Targets`: all of these for one set of rows, as host arrays.
numeric.py           Reading numeric labels, weights and offsets.
identifiers.py       Reading class labels and the ids of queries.
classes.py           Their distinct values, and the form in which a model file keeps them.
domains.py           The checks by which an objective or a metric says what labels it takes.
rows.py              `TargetRows`: the targets as a backend's arrays, for objectives and metrics.
queries.py           The same for ranking, with the rows sorted by query.
weights.py           Weights that dwarf all others.
folds.py             Held-out rows and folds: at random, by groups, or by time.
exact_sums.py        Sums that do not depend on the order of the rows.
shards.py            Which rows a worker has, when there are several.
shared_vectors.py    Sums and quantiles over the rows of all workers.
"""
