"""What real tables need before their rows are judged. `screening` runs the checks on a later batch, in order."""
