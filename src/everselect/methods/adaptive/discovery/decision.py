"""Line 14 of Algorithm 1 for `adaptive`: cut the batch into groups, join those of one cause, and weigh each."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.graph import communities
from everselect.methods.adaptive.discovery.evidence import (
    Evidence,
    group_evidence,
    moved_as_a_whole,
    pair_evidence,
    surprise,
)
from everselect.methods.adaptive.discovery.neighborhood import CLEARLY_UNKNOWN, Neighborhood

Weights = Mapping[str, Mapping[str, Mapping[str, float]]]
"""By kind of rows ("independent" or "runs"), by question ("new", "same" or "confidence"), and by piece of evidence."""

FALSE_GROUP_RATE = 0.05  # The most that a batch of independent, known rows may pass the guard against chance.
_RESOLUTION = 1.5  # Above 1, so that a group seldom mixes new rows with known ones.
APART = {"mingling": -0.5, "beyond_reach": 0.5, "beside_host": 1.45}  # A fine group must pass one of these.
_SUSPECT_ODDS = -1.5  # Log odds of being new above which a fine group is looked at.
_SAME_ODDS = 0.5  # Log odds of being one class above which two groups are joined.
FEW_ROWS, _LIKELY = 15, 0.3  # Fewer rows wait for more, unless their confidence is at least this.
_LONGEST_EXCURSION = 25  # Rows for which a known class may wander off, in runs.
_EXCURSION_CONFIDENCE = 0.2  # The most for such a stretch, so that it is a doubt and gets a question.


class Judgement(NamedTuple):
    """Per row, its fine and its joined group, and whether its class has moved. The rest is per joined group."""

    fine: Integers
    groups: Integers
    moved: Mask
    suspect: Mask
    beyond_chance: Mask
    evidence: Evidence
    confidence: Floats


@cache
def fitted_weights() -> Weights:
    """Return the weights that `python -m benchmarks.fit_decision` wrote."""
    weights: Weights = json.loads(files(__package__).joinpath("weights.json").read_text(encoding="utf-8"))
    return weights


def judge(hood: Neighborhood, all_weights: Weights) -> Judgement:
    weights = all_weights["runs" if hood.in_runs else "independent"]
    # 1. Cut the batch into fine groups: rows that are near in space and, in runs, in time.
    graph = hood.links + hood.steps / 2
    fine = communities(graph + graph.T, _RESOLUTION)
    # 2. Join the suspect groups that have one cause.
    evidence, moved = group_evidence(hood, fine), moved_as_a_whole(hood, fine)
    is_apart = np.any([evidence[name] / bar > 1 for name, bar in APART.items()], axis=0) & ~moved
    suspects = (is_apart & (log_odds(weights["new"], evidence) > _SUSPECT_ODDS))[fine]
    *_, (groups, kinship) = joinings(hood, fine, suspects, weights["same"])
    evidence = evidence if groups is fine else group_evidence(hood, groups)
    suspect, sizes = np.bincount(groups, suspects) > 0, np.bincount(groups)
    # 3. Weigh: the chance that a group is new, and no splinter of a larger one.
    odd = suspect | (evidence["beyond_reach"] > 0)
    surprises = np.array([surprise(hood, groups == g) if odd[g] else 0 for g in range(len(sizes))])
    evidence["new"] = np.arcsinh(log_odds(weights["new"], evidence))
    evidence["surprise"] = np.log(surprises.clip(1, 200))
    evidence["kinship"] = np.full(len(sizes), -4.0)
    larger = sizes[suspect] > sizes[suspect, None]
    evidence["kinship"][suspect] = np.where(larger, kinship, -np.inf).max(axis=1, initial=-4)
    confidence = expit(log_odds(weights["confidence"], evidence)) * suspect
    # 4. Guard against chance, with Bonferroni's correction for the groups and the two tests.
    beyond_chance = surprises > np.log(2 * max(fine.max() + 1, 5) / FALSE_GROUP_RATE)
    # In runs, a short stretch is a single draw, and no more of a surprise than one row that is as far out.
    wandered = hood.in_runs & (_spans(groups) <= _LONGEST_EXCURSION) & (evidence["novelty"] < np.log(CLEARLY_UNKNOWN))
    confidence = np.where(wandered, np.minimum(confidence, _EXCURSION_CONFIDENCE), confidence)
    # To be taken for a known class is final, so a few rows are not dismissed in haste.
    beyond_chance &= (sizes >= FEW_ROWS) | (confidence >= _LIKELY) | wandered
    return Judgement(fine, groups, moved[fine], suspect, beyond_chance, evidence, confidence * beyond_chance)


def _spans(groups: Integers) -> Integers:
    """Count the rows from each group's first to its last."""
    first, from_end = (np.unique(order, return_index=True)[1] for order in (groups, groups[::-1]))
    return np.asarray(len(groups) - from_end - first)


def log_odds(weights: Mapping[str, float], evidence: Evidence) -> Floats:
    pieces = (weight * evidence[name] for name, weight in weights.items() if name != "offset")
    return np.asarray(sum(pieces) + weights["offset"])


def joinings(
    hood: Neighborhood, groups: Integers, suspects: Mask, weights: Mapping[str, float]
) -> Iterator[tuple[Integers, Floats]]:
    """Join the suspect groups that are each other's best match, until none is likely to be one class with another.

    Yield the groups of each round, and the log odds for each pair of the suspect ones.
    """
    while len(among := np.unique(groups[suspects])) > 1:
        odds = log_odds(weights, pair_evidence(hood, groups, among))
        np.fill_diagonal(odds, -np.inf)
        yield groups, odds
        best = odds.argmax(axis=1)
        mutual = (best[best] == np.arange(len(best))) & (odds.max(axis=1) > _SAME_ODDS)
        if not mutual.any():
            return
        targets = np.arange(groups.max() + 1)
        targets[among[mutual]] = np.minimum(among, among[best])[mutual]
        groups = np.unique(targets[groups], return_inverse=True)[1]
    yield groups, np.zeros((len(among), len(among)))
