"""The kinds of outcome, one in each file. `base.py` is the seam, and `kinds.py` the list."""
