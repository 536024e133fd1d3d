"""Rows in and out: the user's files and databases in `tables`, and the passes over any batch in `batches`."""
