"""Balls, distances and the positive region, on arrays alone."""
