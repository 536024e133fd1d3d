"""The commands behind the figures on quality; see docs/datasets.md. On streams, they call the code of `replay`."""
