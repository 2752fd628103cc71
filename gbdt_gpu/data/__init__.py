"""From a user's table to bins, in the order of a row's way: table, targets, encoding, binning."""
