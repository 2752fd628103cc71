"""Users' tables, labels and weights, checked and binned."""
