"""The judges behind the figures on quality. They use a selector's public API alone; see docs/datasets.md."""
