"""Line 14 of Algorithm 1 for `adaptive`: weigh the batch's fine groups, join those of one cause, and judge each."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.statistics import group_means, group_medians
from everselect.methods.adaptive.discovery.chance import least_surprise, surprises
from everselect.methods.adaptive.discovery.evidence import (
    Evidence,
    continue_host,
    group_evidence,
    on_one_trail,
    pair_evidence,
)
from everselect.methods.adaptive.discovery.neighborhood import CLEARLY_UNKNOWN, Neighborhood

Weights = Mapping[str, Mapping[str, float]]
"""By question ("new", "same" or "confidence"), and by piece of evidence."""

_SUSPECT_ODDS = -1.05  # Log odds of being new above which a fine group is looked at.
_SAME_ODDS = -1.8, 0.75  # Log odds above which two groups are joined: in runs, where classes are ragged, and if not.
_ONE_CLOUD, _TWO_CLOUDS = 2.5, 9  # Standard deviations between two groups, beyond which no weights are needed.
_SUREST = 4.0  # No single pair has more say than these log odds.
_FEW_ROWS, _LIKELY = 15, 0.3  # Fewer rows wait for more, unless their confidence is at least this.
_LONGEST_EXCURSION = 25  # Rows for which a known class may wander off, in runs.
_EXCURSION_CONFIDENCE = 0.15  # The most for such a stretch, so that it is a doubt and gets a question.


class Judgement(NamedTuple):
    """Each row's joined group, and the rest per group. A `settled` one has enough rows to be judged for good."""

    groups: Integers
    suspect: Mask
    settled: Mask
    evidence: Evidence
    confidence: Floats


@cache
def fitted_weights() -> Weights:
    """Return the weights that `python -m benchmarks.fit_decision` wrote."""
    weights: Weights = json.loads(files(__package__).joinpath("weights.json").read_text(encoding="utf-8"))
    return weights


def judge(hood: Neighborhood, weights: Weights) -> Judgement:
    # 1. Weigh each fine group. A common shift explains some, and the path of a discovered fault others.
    fine = group_evidence(hood)
    odds = log_odds(weights["new"], fine)
    explained = continue_host(hood) | (np.bincount(hood.fine, hood.shifted) > 0)
    suspects = np.flatnonzero((odds > _SUSPECT_ODDS) & ~explained)
    # 2. Join the suspect groups that have one cause.
    parents, kinship = _joined(hood, suspects, weights["same"])
    groups, suspect = parents[hood.fine], np.isin(np.arange(len(kinship)), parents[suspects])
    # 3. Work out the chance that a joined group is new, and no splinter of a larger one.
    sizes, surprise = np.bincount(groups), surprises(hood, groups)
    pooled = {name: group_means(values, parents, weights=1.0 * hood.sizes) for name, values in fine.items()}
    evidence = {
        "new": np.arcsinh(log_odds(weights["new"], pooled)),
        "size": np.log(sizes / (sizes + 30)),
        "kinship": kinship,
        "surprise": np.log1p(surprise.clip(0, 200)),
    } | pooled
    confidence = expit(log_odds(weights["confidence"], evidence)) * suspect
    # 4. Guard against chance. In runs, a short stretch is a single draw, like one row that is as far out.
    wandered = (_spans(groups) <= _LONGEST_EXCURSION) & (group_medians(hood.novelty, groups) < CLEARLY_UNKNOWN)
    wandered &= hood.in_runs
    confidence = np.where(wandered, np.minimum(confidence, _EXCURSION_CONFIDENCE), confidence)
    # To be taken for a known class is final, so a few rows are not dismissed in haste.
    settled = (surprise > least_surprise(hood)) & ((sizes >= _FEW_ROWS) | (confidence >= _LIKELY) | wandered)
    settled[parents[explained]] = True
    return Judgement(groups, suspect, settled, evidence, confidence * settled)


def log_odds(weights: Mapping[str, float], evidence: Evidence) -> Floats:
    return np.asarray(weights["offset"] + sum(w * evidence[name] for name, w in weights.items() if name != "offset"))


def _joined(hood: Neighborhood, suspects: Integers, weights: Mapping[str, float]) -> tuple[Integers, Floats]:
    """Join suspect groups while their parts are, on average, likely to be of one class.

    Return each fine group's new number, and for each joined one the best log odds of belonging to a larger one.
    """
    parents, kinship = np.arange(len(hood.sizes)), np.full(len(hood.sizes), -_SUREST)
    if len(suspects) > 1:
        evidence, sizes = pair_evidence(hood, suspects), hood.sizes[suspects]
        is_one = on_one_trail(hood, suspects) | (evidence["deviations"] < _ONE_CLOUD)
        are_two = (evidence["deviations"] > _TWO_CLOUDS) & (not hood.in_runs)
        odds = _SUREST * np.select([is_one, are_two], [1, -1], np.tanh(log_odds(weights, evidence) / _SUREST))
        np.fill_diagonal(odds, -np.inf)
        while odds.max() > np.interp(hood.usual_mingling**3 if hood.in_runs else 1, [0, 1], _SAME_ODDS):
            a, b = np.unravel_index(odds.argmax(), odds.shape)
            odds[a] = odds[:, a] = (sizes[a] * odds[a] + sizes[b] * odds[b]) / (sizes[a] + sizes[b])
            odds[b] = odds[:, b] = -np.inf
            sizes[a] += sizes[b]
            parents[parents == suspects[b]] = suspects[a]
        kinship[suspects] = np.where(sizes > sizes[:, None], odds, -np.inf).max(axis=1, initial=-_SUREST)
    kept, parents = np.unique(parents, return_inverse=True)
    return parents, kinship[kept]


def _spans(groups: Integers) -> Floats:
    """Return the number of consecutive rows over which each group is spread, whatever a few strays do."""
    places = np.arange(len(groups), dtype=float)
    return 4 * group_medians(np.abs(places - group_medians(places, groups)[groups]), groups)
