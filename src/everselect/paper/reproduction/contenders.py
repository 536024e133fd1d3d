"""The methods that are compared, and how each is run."""

from __future__ import annotations

import hashlib
import runpy
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest

from everselect.errors import InputError
from everselect.experiments.streams import SCHEDULES
from everselect.methods.published.gbnrs import GBNRS
from everselect.methods.published.hnrs import HNRS
from everselect.paper import baselines
from everselect.paper.algorithm import PaperSelector
from everselect.paper.reproduction.protocols import Budget
from everselect.selector import ContinualFeatureSelector

Schedule = tuple[float, float]
ALL_FEATURES = "All features"


@dataclass(frozen=True)
class Contender:
    """A method with its grid. `build(setting, n_features, seed)` returns an unfitted selector."""

    name: str
    build: Callable[[Any, int, int], Any]
    grid: tuple[Any, ...] = (None,)
    continual: bool = False
    usual: Any = None  # The setting for the figures, which search no grid.
    revision: str = ""  # The variant, or the hash of a user's code. Each has stored results of its own.
    in_anomaly_table: bool = True  # The paper's Table VI leaves the baselines out.
    schedule: Schedule | None = None

    @property
    def columns(self) -> list[Contender]:
        """Its columns in the tables. A continual method has one for each schedule."""
        return [replace(self, schedule=schedule) for schedule in SCHEDULES] if self.continual else [self]

    @property
    def title(self) -> str:
        return self.name + (f" {schedule_title(self.schedule)}" if self.schedule else "")


def schedule_title(schedule: Schedule) -> str:
    return "({:.0%}, {:.0%})".format(*schedule)


def built_in_contenders(budget: Budget, variant: str) -> dict[str, Contender]:
    """The paper's methods in the order of its tables, then ours, by their names on the command line."""

    def static(name: str, selector: Any) -> Contender:
        return Contender(
            name.upper(), lambda radius, *_: selector(radius=radius), budget.grids[name], in_anomaly_table=False
        )

    def continual(name: str, method: Any, usual: float) -> Contender:
        def build(setting: float, _: int, seed: int) -> PaperSelector:
            return PaperSelector(method(setting), variant, seed)

        return Contender(f"CFS-{name.upper()}", build, budget.grids[name], True, usual, revision=variant)

    def ours(_: None, n_features: int, seed: int) -> Any:
        # The matrix is scaled over all classes, future ones included, and the selector must not rescale it.
        return ContinualFeatureSelector(ranges=dict.fromkeys(range(n_features), (0.0, 1.0)), random_state=seed)

    return {
        "all": Contender(ALL_FEATURES, lambda *_: SelectKBest(lambda X, y: np.ones(X.shape[1]), k="all")),
        "3ws-rar": static("3ws-rar", baselines.ThreeWayRAR),
        "nsi": static("nsi", baselines.NSI),
        "girm": static("girm", baselines.GIRM),
        "hnrs": continual("hnrs", HNRS, 2),
        "gbnrs": continual("gbnrs", GBNRS, 1),
        "adaptive": Contender("adaptive", ours, continual=True),
    }


def own_contender(reference: str, taken: Collection[str]) -> Contender:
    """Run the user's file in ``FILE.py:NAME``. NAME is a selector, its class, or a list of them as a grid."""
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"{reference!r} names no file. Write FILE.py:NAME, such as mine.py:selector.")
    if name in taken:
        raise InputError(f"Another method is already named {name}. Give yours a different name in its file.")
    try:
        found = runpy.run_path(file).get(name)
        given = found if isinstance(found, list | tuple) else [found]
        selectors = [item() if isinstance(item, type) else item for item in given]
    except Exception as error:
        raise InputError(f"{reference} raised {error!r}. Correct the file, and run again.") from error
    if not selectors or not all(hasattr(item, "fit") and hasattr(item, "get_support") for item in selectors):
        raise InputError(f"{file} must define {name} as a selector with fit and get_support, or as a list of them.")
    return Contender(
        name,
        lambda position, *_: clone(selectors[position], safe=False),
        tuple(range(len(selectors))),
        continual=all(hasattr(item, "partial_fit") for item in selectors),
        usual=0,
        revision=hashlib.sha256(Path(file).read_bytes()).hexdigest(),
    )
