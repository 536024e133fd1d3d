"""Methods by name, and as JSON. Only names from fixed lists are ever turned into objects."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import sklearn.cluster

from everselect.errors import InputError
from everselect.methods.adaptive.method import Adaptive
from everselect.methods.protocol import Method
from everselect.methods.published.gbnrs import GBNRS
from everselect.methods.published.hnrs import HNRS
from everselect.wording import listing

_METHODS: dict[str, Any] = {"adaptive": Adaptive, "gbnrs": GBNRS, "hnrs": HNRS}
_CLUSTERER_NAMES = (
    "AffinityPropagation AgglomerativeClustering Birch BisectingKMeans DBSCAN HDBSCAN KMeans MeanShift "
    "MiniBatchKMeans OPTICS SpectralClustering"
)
_STORABLE = _METHODS | {name: getattr(sklearn.cluster, name) for name in _CLUSTERER_NAMES.split()}


def resolve(method: object) -> Method:
    """Return the method for the selector's argument."""
    if isinstance(method, str) and method in _METHODS:
        method = _METHODS[method]()
    if isinstance(method, type) or not isinstance(method, Method):
        raise InputError(
            f"method must be one of {listing(_METHODS)}, or an object with cover, identify, discover and select; "
            f"got {method!r}."
        )
    return method


def describe(method: object) -> Any:
    """Return the method as JSON. One that holds any object of the user's is described by its class's name alone."""
    try:
        described = method if isinstance(method, str) else _describe_part(method)
        return json.loads(json.dumps(described, default=_describe_part))
    except TypeError:
        return {"own": type(method).__name__}


def _describe_part(part: Any) -> Any:
    if isinstance(part, np.generic | np.ndarray):
        return part.tolist()
    for name, kind in _STORABLE.items():
        if type(part) is kind:
            # Defaults are left out for clusterers, whose parameters come and go between versions of scikit-learn.
            defaults = {} if name in _METHODS else {key: repr(value) for key, value in kind().get_params().items()}
            params = part.get_params(deep=False)
            return {"name": name, "params": {k: v for k, v in params.items() if repr(v) != defaults.get(k)}}
    raise TypeError


def revive(described: Any) -> Any:
    """Undo `describe`."""
    if isinstance(described, dict) and "own" in described:
        raise InputError(
            f"it was made with a {described['own']} that holds the user's own code, which is never stored. "
            "Pass the method again: load(path, method=...)."
        )
    if isinstance(described, dict) and described.keys() == {"name", "params"}:
        # A clusterer's `memory` is a folder of pickles, which a file must not be able to have loaded.
        params = {key: revive(value) for key, value in described["params"].items() if key != "memory"}
        return _STORABLE[described["name"]](**params)
    return described


def check_suits(method: Method, described: Any) -> None:
    """Refuse a method of another kind than the saved one, whose balls it could not read."""
    saved = described if isinstance(described, str) else described.get("name") or described["own"]
    saved = _METHODS[saved].__name__ if saved in _METHODS else saved
    ours = {kind.__name__ for kind in _METHODS.values()}
    given = {kind.__name__ for kind in type(method).__mro__}
    if saved not in given and (saved in ours or type(method).__name__ in ours):
        raise InputError(f"it was made with the method {saved}, so {type(method).__name__} cannot carry it on.")
