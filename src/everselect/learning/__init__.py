"""Algorithm 1. A period maps a knowledge base and a batch to a new knowledge base, and changes neither."""
