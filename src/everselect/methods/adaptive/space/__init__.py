"""The space in which `adaptive` compares rows, and the balls that cover the known classes in it."""
