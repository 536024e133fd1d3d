"""The knowledge base as plain values. Nothing here imports scikit-learn or numba."""
