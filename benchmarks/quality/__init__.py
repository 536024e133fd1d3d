"""The commands behind the figures on quality; see docs/figures.md. On streams, they call the code of `replay`."""
