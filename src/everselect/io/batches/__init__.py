"""Passes over a batch in chunks, wherever its rows are."""
