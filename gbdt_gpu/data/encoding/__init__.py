"""Step 3: turn columns into the features that trees split on.

A *column* is the user's, and may hold anything. A *feature* is numeric. A numeric column is its own
feature, and a categorical one becomes one feature or several.

parsing_text.py    First, text that spells numbers or dates is replaced by those.
encoder.py         `fit_features` makes an `Encoding`, and `encode` applies it to new rows.
statistics.py      Target statistics, for columns with many categories.
pairs.py           Target statistics of two columns taken together.
arithmetic.py      Sums, differences and ratios of two columns.
words.py           Free text, whose words are counted. tokens.py finds them.
calendar.py        The day of the week and other parts of dates.
model_columns.py   `ModelColumns`, which reads a new table as the training table was read.
row_encoder.py     A short cut for a few rows as dicts. plain_values.py reads their values.
training_on.py     Extending an earlier model's encoding, to go on training it.
feature_groups.py  Keeping, dropping and renumbering an encoding's features.
"""
