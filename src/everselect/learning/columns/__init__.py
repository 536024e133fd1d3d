"""Choosing columns: `choosing.py` changes the selection, `order.py` ranks, and `curve.py` says what to expect."""
