"""Step 3: turn columns into the features that trees split on."""
