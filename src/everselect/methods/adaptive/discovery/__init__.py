"""New, or moved? `decision.py` has the whole path on one screen."""
