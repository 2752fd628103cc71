"""Step 4: turn features into bins, and decide how the bins are stored.

binned_table.py  `bin_table`, which takes the steps below and has the backend bin the rows.
sample.py        The sample of rows on which the bins are planned.
edges.py         Where each feature's bins end: its weighted quantiles.
bins.py          How many bins each feature may have, and bins for values that the sample missed.
bundling.py      Exclusive feature bundling, and which features are stored sparsely.
sparse.py        Binning a table that is mostly zeros.
paging.py        The memory budget, and cutting bins that exceed it into pages.

The result is described by a `BinLayout` (backends/layout.py).
"""
