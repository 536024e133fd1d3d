"""A stream that is too large to be shown to a method whole, and what it means for two runs of it to agree."""

from dataclasses import replace
from functools import cache

import numpy as np
from planted import known, planted

from everselect import ContinualFeatureSelector


@cache
def stream():
    return *planted(known(1500)), planted(known(1600, leak=700), seed=1)[0]


def follow(X, y, batch, **settings):
    return ContinualFeatureSelector(sample_size=600, **settings).fit(X, y).partial_fit(batch)


def _without_origin(records):
    return [replace(record, source=None, fingerprint=None) for record in records]


def assert_same_knowledge(one, other):
    assert _without_origin(one.history_) == _without_origin(other.history_)
    assert one.knowledge_.classes == other.knowledge_.classes
    assert one.knowledge_.features == other.knowledge_.features
    for mine, theirs in zip(
        *((*s.knowledge_.sample, *s.knowledge_.pool, *s.knowledge_.cover.balls) for s in (one, other)), strict=True
    ):
        np.testing.assert_array_equal(mine, theirs)


def assert_same(one, other):
    assert_same_knowledge(one, other)
    for name in ("labels_", "unknown_", "novelty_"):
        np.testing.assert_array_equal(np.asarray(getattr(one, name)), np.asarray(getattr(other, name)))
