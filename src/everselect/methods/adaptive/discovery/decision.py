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
from everselect.methods.adaptive.discovery.evidence import Evidence, group_evidence, pair_evidence, surprise
from everselect.methods.adaptive.discovery.neighborhood import CLEARLY_UNKNOWN, Neighborhood
from everselect.methods.adaptive.statistics import group_medians
from everselect.methods.protocol import UNKNOWN

Weights = Mapping[str, Mapping[str, Mapping[str, float]]]
"""By kind of rows ("independent" or "runs"), by question ("new", "same" or "confidence"), and by piece of evidence."""

FALSE_GROUP_RATE = 0.01  # The most that a batch of independent, known rows may pass the guard against chance.
_RESOLUTION = 1.5  # Above 1, so that a group seldom mixes new rows with known ones.
_SUSPECT_ODDS = -1.0  # Log odds of being new above which a fine group is looked at.
_SAME_ODDS = 0.5  # Log odds of being one class above which two groups are joined.
_LEAST_CONFIDENCE = 0.05  # Below it, a group is not worth a mention.
_LONGEST_GAP = 10  # Rows within a run of a new class that may look like another class.
_PATIENCE = 12  # Periods after which a pending row that is barely unknown joins its class.


class Judgement(NamedTuple):
    """Each row's fine group and joined group, and what was found of the joined ones."""

    fine: Integers
    groups: Integers
    suspect: Mask
    beyond_chance: Mask
    summary: Evidence
    confidence: Floats


@cache
def fitted_weights() -> Weights:
    """Return the weights that `python -m benchmarks.fit_decision` wrote."""
    weights: Weights = json.loads(files(__package__).joinpath("weights.json").read_text(encoding="utf-8"))
    return weights


def judge(hood: Neighborhood, all_weights: Weights, alarm_rate: float) -> Judgement:
    weights = all_weights["runs" if hood.in_runs else "independent"]
    # 1. Cut the batch into fine groups: rows that are near in space and, in runs, in time.
    graph = hood.links + hood.steps / 2
    fine = communities(graph + graph.T, _RESOLUTION)
    # 2. Join the suspect groups that have one cause.
    odds = log_odds(weights["new"], group_evidence(hood, fine))
    suspects = (odds > _SUSPECT_ODDS)[fine]
    *_, (groups, kinship) = joinings(hood, fine, suspects, weights["same"])
    suspect, sizes = np.bincount(groups, suspects) > 0, np.bincount(groups)
    # 3. Guard against chance, with Bonferroni's correction for the groups and the two tests.
    bar = np.log(2 * len(odds) / FALSE_GROUP_RATE)
    odd = suspect | (group_medians(hood.novelty, groups) * CLEARLY_UNKNOWN > 1)
    beyond_chance = np.array([odd[g] and surprise(hood, groups == g, alarm_rate) > bar for g in range(len(sizes))])
    # 4. Decide: the chance that a group is new, and no splinter of a larger one.
    odds = log_odds(weights["new"], group_evidence(hood, groups)) if len(sizes) < len(odds) else odds
    larger = np.where(sizes[suspect] > sizes[suspect, None], kinship, -np.inf).max(axis=1, initial=-4)
    summary = {"new": np.arcsinh(odds), "size": np.log(np.minimum(sizes, 100)), "kinship": np.full(len(sizes), -4.0)}
    summary["kinship"][suspect] = larger
    confidence = expit(log_odds(weights["confidence"], summary)) * suspect * beyond_chance
    return Judgement(fine, groups, suspect, beyond_chance, summary, confidence)


def log_odds(weights: Mapping[str, float], evidence: Evidence) -> Floats:
    return np.asarray(sum(weights[name] * values for name, values in evidence.items()) + weights["offset"])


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


def row_labels(hood: Neighborhood, judgement: Judgement) -> tuple[Integers, dict[int, float]]:
    """Return a label for each row as it was given, as `Method.discover` does, and the confidence of each new one."""
    groups, is_new = judgement.groups, judgement.confidence >= _LEAST_CONFIDENCE
    # In a group that has truly moved, a row is unknown only if it is far out even beside the others.
    usual = group_medians(hood.novelty, judgement.fine)[judgement.fine] * judgement.beyond_chance[groups]
    waits = hood.novelty > np.maximum(1, CLEARLY_UNKNOWN * usual)
    waits |= ((judgement.summary["new"] > 0) & ~judgement.beyond_chance)[groups] & ~hood.is_stored
    waits &= (hood.ages < _PATIENCE) | (hood.novelty > CLEARLY_UNKNOWN)
    labels = np.where(waits, UNKNOWN, hood.known.ids[hood.votes.argmax(axis=1)])
    members = np.where(is_new[groups], groups, -1)
    members = _without_gaps(hood, members) if hood.in_runs else _settled_borders(hood, members)
    labels = np.where(members >= 0, UNKNOWN - 1 - members, labels)
    return labels[hood.places], {UNKNOWN - 1 - int(g): float(judgement.confidence[g]) for g in np.flatnonzero(is_new)}


def _without_gaps(hood: Neighborhood, members: Integers) -> Integers:
    """Where classes last from row to row, the few rows between two of one new group are of that group too."""
    new = np.flatnonzero((members >= 0) & (hood.ages == 0) & hood.lasting)
    bridged = (np.diff(members[new]) == 0) & (np.diff(new) > 1) & (np.diff(new) <= _LONGEST_GAP)
    for before, after in zip(new[:-1][bridged], new[1:][bridged], strict=True):
        members[before:after] = members[before]
    return members


def _settled_borders(hood: Neighborhood, members: Integers) -> Integers:
    """Among independent rows, a row is new if it has more new neighbours than the known ones around it explain."""
    core = is_new = members >= 0
    if not core.any():
        return members
    for _ in range(4):
        new_share = hood.links @ is_new.astype(float)
        per_known_row = hood.votes @ ((~is_new @ hood.votes + 1) / (hood.known.sizes + 1))
        is_new = new_share > np.maximum(1.5 * per_known_row * hood.known_share, 0.3 * (1 - hood.known_share))
        is_new = (is_new | (core & (hood.novelty > 1))) & ~hood.is_stored
    groups = np.unique(members[core])
    pull = hood.links @ (members[:, None] == groups).astype(float)
    pull += hood.links @ pull
    return np.where(is_new & (core | pull.any(axis=1)), np.where(core, members, groups[pull.argmax(axis=1)]), -1)
