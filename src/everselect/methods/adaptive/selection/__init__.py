"""Which columns? `search.py` adds those that enlarge the positive region of `region.py` by more than they cost."""
