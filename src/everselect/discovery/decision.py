"""Line 14 of Algorithm 1 for `adaptive`: cut the batch into groups, join those of one cause, and weigh each."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from everselect.discovery.evidence import (
    Evidence,
    group_evidence,
    moved_as_a_whole,
    pair_evidence,
    surprise,
)
from everselect.discovery.neighborhood import CLEARLY_UNKNOWN, Neighborhood
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.graph import communities
from everselect.geometry.statistics import group_medians
from everselect.methods.protocol import UNKNOWN

Weights = Mapping[str, Mapping[str, Mapping[str, float]]]
"""By kind of rows ("independent" or "runs"), by question ("new", "same" or "confidence"), and by piece of evidence."""

FALSE_GROUP_RATE = 0.05  # The most that a batch of independent, known rows may pass the guard against chance.
_RESOLUTION = 1.5  # Above 1, so that a group seldom mixes new rows with known ones.
_APART = -0.5  # Log of the known neighbours that a group has, over those it should have, below which it is apart.
_SUSPECT_ODDS = -1.5  # Log odds of being new above which a fine group is looked at.
_SAME_ODDS = 0.5  # Log odds of being one class above which two groups are joined.
_LEAST_CONFIDENCE = 0.05  # Below it, a group is not worth a mention.
_LONGEST_GAP = 10  # Rows within a run of a new class that may look like another class.
_PATIENCE = 12  # Periods after which a pending row that is barely unknown joins its class.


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
    evidence = group_evidence(hood, fine)
    moved = moved_as_a_whole(hood, fine)
    is_apart = ((evidence["mingling"] < _APART) | (evidence["beyond_reach"] > 0.5)) & ~moved
    suspects = (is_apart & (log_odds(weights["new"], evidence) > _SUSPECT_ODDS))[fine]
    *_, (groups, kinship) = joinings(hood, fine, suspects, weights["same"])
    evidence = evidence if groups is fine else group_evidence(hood, groups)
    suspect, sizes = np.bincount(groups, suspects) > 0, np.bincount(groups)
    # 3. Guard against chance, with Bonferroni's correction for the groups and the two tests.
    bar = np.log(2 * max(fine.max() + 1, 5) / FALSE_GROUP_RATE)
    odd = suspect | (evidence["beyond_reach"] > 0)
    surprises = np.array([surprise(hood, groups == g) if odd[g] else 0 for g in range(len(sizes))])
    # 4. Decide: the chance that a group is new, and no splinter of a larger one.
    evidence["new"] = np.arcsinh(log_odds(weights["new"], evidence))
    evidence["surprise"] = np.log(surprises.clip(1, 200))
    evidence["kinship"] = np.full(len(sizes), -4.0)
    larger = sizes[suspect] > sizes[suspect, None]
    evidence["kinship"][suspect] = np.where(larger, kinship, -np.inf).max(axis=1, initial=-4)
    confidence = expit(log_odds(weights["confidence"], evidence)) * suspect * (surprises > bar)
    return Judgement(fine, groups, moved[fine], suspect, surprises > bar, evidence, confidence)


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


def row_labels(hood: Neighborhood, judgement: Judgement) -> tuple[Integers, dict[int, float]]:
    """Return a label for each row as it was given, as `Method.discover` does, and the confidence of each new one."""
    groups, is_new = judgement.groups, judgement.confidence >= _LEAST_CONFIDENCE
    labels = np.where(_waiting(hood, judgement), UNKNOWN, hood.known.ids[hood.votes.argmax(axis=1)])
    members = np.where(is_new[groups], groups, -1)
    members = _without_gaps(hood, members) if hood.in_runs else _settled_borders(hood, members)
    labels = np.where(members >= 0, UNKNOWN - 1 - members, labels)
    return labels[hood.places], {UNKNOWN - 1 - int(g): float(judgement.confidence[g]) for g in np.flatnonzero(is_new)}


def _waiting(hood: Neighborhood, judgement: Judgement) -> Mask:
    """Return the rows that stay pending unless they are of a new group: those beyond reach, or too few to judge."""
    groups, goes_on = judgement.groups, (judgement.evidence["on_host_ray"] > 0) & ~judgement.suspect
    is_sure = (judgement.beyond_chance | goes_on)[groups]
    # Where rows have truly moved, one is unknown only if it is far out even beside the others.
    usual = group_medians(hood.novelty, judgement.fine)[judgement.fine] * np.where(judgement.moved, 2, is_sure)
    waits = hood.novelty > np.maximum(1, CLEARLY_UNKNOWN * usual)
    # The near side of a class that is still too small would join its neighbour, and draw the rest after it.
    is_apart = (judgement.evidence["new"] > 0) & (judgement.evidence["mingling"] < -1)
    waits |= (is_apart[groups] | (hood.links @ waits.astype(float) > 0.25)) & ~hood.is_stored & (usual == 0)
    return np.asarray(waits & ((hood.ages < _PATIENCE) | (hood.novelty > CLEARLY_UNKNOWN)))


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
