"""The default method: `space` compares rows, `discovery` finds classes, and `selection` chooses columns."""
