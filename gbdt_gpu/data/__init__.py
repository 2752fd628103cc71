"""From a user's table to bins. Each folder is one step of a row's way.

table/            1. Read X as columns of numbers, categories and times: an `InputTable`.
targets/          2. Read the labels, weights, offsets and queries: `Targets`.
encoding/         3. Turn the columns into numeric features, by an `Encoding` that the model keeps.
binning/          4. Turn the features into small integers: a `BinnedTable`.
training_data.py  `TrainingData`, the interface through which a fit gets its rows.
raw_data.py       `RawData`, which implements it by taking the four steps.
digests.py        The hash by which a checkpoint recognises its rows.
groups_and_times.py  Each row's group or time, by which rows are held out.
row_order.py      Whether the rows lie in some order, or are shuffled.
batches.py        Steps 1 and 2 for rows that come in batches, and stay on disk.
distributed.py    Steps 1 and 2 for rows that are spread over several workers.

How a text column becomes a split:

1. table/values.py reads it as a `CategoryColumn`: its distinct strings, and a code for each row.
2. When a fit begins, encoding/parsing_text.py asks table/text/ whether the strings spell numbers or
   dates. If they do, the column is numeric from then on. Otherwise they are its categories.
3. `fit_features` in encoding/encoder.py makes features of it, each a `Lookup` from category to
   number. Few categories are simply numbered 1, 2, 3, ... Many are replaced by their mean label and
   their rarity (encoding/statistics.py).
4. binning/ gives each category number its own bin, and cuts statistics at quantiles, like any other
   numbers.
5. `constraints_for` in boosting/settings.py gives each feature of category numbers its rule: one
   category against the rest if there are very few, and otherwise a set of them.
6. A backend sums the gradients in each bin, and searches those histograms for the best split (see
   backends/reference/split.py): bins by that rule for category numbers, and otherwise a threshold.
7. The model keeps the lookups, and `encode` applies them to new rows. An unseen category counts as
   a missing value.
"""
