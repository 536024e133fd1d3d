"""The benchmarks behind docs/scale.md. Run them with `make bench`."""
