"""The classifier behind every answer: its trees, their calibration, and their export."""
