"""Which columns? `search.py` ranks and exchanges them, by the held-out recall that `judge.py` estimates."""
