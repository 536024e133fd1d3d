"""Iris and wine, scaled to [0, 1], on which the base models and the baselines have reference values."""

import numpy as np
from sklearn.datasets import load_iris, load_wine


def scaled(name):
    X, y = {"iris": load_iris, "wine": load_wine}[name](return_X_y=True)
    return (X - X.min(axis=0)) / np.ptp(X, axis=0), y
