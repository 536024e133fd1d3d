"""The paper's two methods, `gbnrs` and `hnrs`, and their kernels."""
