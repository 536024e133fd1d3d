"""The paper's section 5, as `everselect paper` runs it."""
