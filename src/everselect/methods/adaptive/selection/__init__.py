"""Which columns? `search.py` ranks them and `exchanges.py` swaps them, by the held-out recall of `judge.py`."""
