"""The sensor check: find the `faults`, `impute` a broken column, or `recalibrate` to a change that was accepted."""
