"""New rows in a fitted tree: their leaves, their predictions, and what each predictor adds."""
