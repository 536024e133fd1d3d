"""Tables with planted classes, in which a test knows what there is to find. Within a class, every column is N(0, 1)."""

import numpy as np
import pandas as pd

METHODS = ["adaptive", "gbnrs", "hnrs"]

# Each class's means in the columns where they are not 0. Only `a` tells idle from busy, and only `b` idle from hot.
CENTERS = {
    "idle": {},
    "busy": {"a": 10},
    "hot": {"b": 10},
    "both": {"a": 10, "b": 10},
    "leak": {"n0": 10},
    "jam": {"a": 10, "n1": -10},
}
KNOWN = ("idle", "busy", "hot")


def planted(sizes=None, *, seed=0, noise=3, centers=CENTERS):
    """Return a shuffled pandas table and its labels. `sizes` maps classes to numbers of rows; 100 of each known one."""
    sizes = dict.fromkeys(KNOWN, 100) if sizes is None else sizes
    rng = np.random.default_rng(seed)
    named = {column for center in centers.values() for column in center}
    columns = sorted(named | {f"n{j}" for j in range(noise)})
    y = rng.permutation(np.repeat(np.array(list(sizes), object), list(sizes.values())))
    means = np.array([[centers[name].get(column, 0) for column in columns] for name in y])
    return pd.DataFrame(means + rng.normal(size=means.shape), columns=columns), y


def known(n=40, **others):
    """Return the sizes of a batch with `n` rows of each known class, and the other classes as given."""
    return dict.fromkeys(KNOWN, n) | others


def animals(*names, n=30):
    """Return the motivating example of the paper: `n` identical rows of each animal named."""
    traits = {"Dog": "No Yes Yes No", "Bird": "Yes Yes No No", "Swan": "Yes Yes No Yes"}
    y = np.repeat(np.array(names, object), n)
    return pd.DataFrame([traits[name].split() for name in y], columns=["wing", "jump", "mammal", "swims"]), y
