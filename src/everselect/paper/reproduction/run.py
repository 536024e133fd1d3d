"""Run the paper's section 5 and write its tables and figures into one folder."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from numpy.typing import NDArray

from everselect.errors import InputError
from everselect.experiments.datasets import MissingDatasetError, load_dataset
from everselect.paper.reproduction import figures
from everselect.paper.reproduction.contenders import Column, Contender, schedule_title
from everselect.paper.reproduction.protocols import N_FOLDS, PROTOCOLS, Budget, plan_trials
from everselect.paper.reproduction.study import (
    ANOMALY_SCHEDULE,
    DETECTORS,
    FALSE_ALARMS,
    Cell,
    ResultStore,
    Study,
    time_periods,
)
from everselect.paper.reproduction.tables import Result, Table, compare_with_all, lay_out, published_score, write_table

ACCURACY_TABLES = {"table3": ("III", "kNN"), "table4": ("IV", "SVM"), "table5": ("V", "DT")}
OUTPUTS = (*ACCURACY_TABLES, "table6", "fig2", "fig5", "fig6", "fig7")
TIMED_DATASETS = ("soybean", "pendigits", "letter", "sensorless")

VARIANT_NOTES = {
    "text": "Variant text: CFS follows the paper's text.",
    "released": "Variant released: CFS follows the authors' code.",
}
ROWS_NOTE = (
    "Row ours is the mean ± the deviation over the folds, row paper is the paper's figure, and row features is the "
    "mean size of the subset. Ave. covers the data sets shown, and is left out for a column with gaps."
)
OPT_NOTE = "Opt. counts the data sets on which a column is highest, ties included."
ANOMALY_NOTE = (
    f"The paper states no protocol, so its figures do not compare with ours. Here the classes of the first period of "
    f"{schedule_title(ANOMALY_SCHEDULE)} are normal and all others are anomalies. A detector is fitted on a fold's "
    f"normal training rows, set to flag {FALSE_ALARMS:.0%} of them, and scored by balanced accuracy on the test "
    "rows; chance is 0.50. The subset is the one tuned for kNN."
)


class Dataset(NamedTuple):
    X: pl.DataFrame
    y: NDArray[Any]


def load_datasets(names: Sequence[str], folder: Path | None, tell: Callable[[str], None]) -> dict[str, Dataset]:
    """Load what can be had, and tell what cannot."""
    datasets = {}
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError(f"{name!r} cannot name a data set. Use letters, digits, dots, hyphens and underscores.")
        try:
            dataset = datasets[name] = Dataset(*load_dataset(name, folder))
        except MissingDatasetError as error:
            tell(f"Skipping {name}: {error}")
            continue
        if len(set(dataset.y)) < 3 or len(dataset.y) < 2 * N_FOLDS:
            raise InputError(f"{name} is too small. The experiments need {2 * N_FOLDS} rows and three classes.")
    if not datasets:
        raise InputError("None of the data sets could be loaded. Give a folder of NAME.csv.gz files with --data.")
    return datasets


@dataclass(frozen=True)
class Reproduction:
    """What is compared on which data, and where the results go."""

    datasets: dict[str, Dataset]
    contenders: list[Contender]
    budget: Budget
    variant: str
    seed: int
    folder: Path
    image_format: str
    store: ResultStore
    tell: Callable[[str], None]
    claims: list[dict[str, Any]] = field(default_factory=list)  # Of the accuracy tables written so far.

    def write(self, outputs: Sequence[str], protocols: Sequence[str]) -> Iterator[Path]:
        """Compute what is not yet stored, and yield each file as it is written."""
        for protocol in protocols:
            yield from self._write_scores(outputs, protocol)
        if "fig2" in outputs:
            yield self._save(figures.draw_ball_generation(self.seed), "fig2")
        continual = [contender for contender in self.contenders if contender.continual]
        for output, write in (("fig6", self._write_embeddings), ("fig7", self._write_timings)):
            if output in outputs and continual:
                yield from write(continual)
            elif output in outputs:
                self.tell(f"Skipping {output}: it shows continual methods, and none was chosen.")

    @property
    def _columns(self) -> list[Column]:
        return [column for contender in self.contenders for column in contender.columns]

    @property
    def _setup(self) -> str:
        return f"{self.budget.describe()} {self._variant_note}".strip()

    @property
    def _variant_note(self) -> str:
        return VARIANT_NOTES[self.variant] if any(c.revision == self.variant for c in self.contenders) else ""

    def _study(self, name: str, protocol: str = "paper") -> Study:
        trials = plan_trials(*self.datasets[name], protocol, self.budget, self.seed)
        return Study(name, trials, self.budget, self.store, self.seed)

    def _write_scores(self, outputs: Sequence[str], protocol: str) -> Iterator[Path]:
        wanted = {judge for output, (_, judge) in ACCURACY_TABLES.items() if output in outputs}
        if "fig5" in outputs or "table6" in outputs:
            wanted.add("kNN")
        if not wanted:
            return
        cells: dict[str, dict[str, list[Cell]]] = {judge: {} for judge in sorted(wanted)}
        detections = {}
        for position, name in enumerate(self.datasets, 1):
            self.tell(f"Protocol {protocol}: {name} ({position} of {len(self.datasets)})")
            study = self._study(name, protocol)
            for judge in cells:
                cells[judge][name] = [study.classify(column, judge) for column in self._columns]
            if "table6" in outputs:
                detections[name] = self._detect(study)

        (self.folder / protocol).mkdir(exist_ok=True)
        yield self._write_folds(cells, protocol)
        for output, (number, judge) in ACCURACY_TABLES.items():
            if output in outputs:
                table = self._accuracy_table(number, judge, cells[judge], protocol)
                yield from write_table(table, self.folder / protocol / output)
        if detections:
            yield from write_table(self._anomaly_table(detections, protocol), self.folder / protocol / "table6")
        if "fig5" in outputs:
            f1 = {name: [cell.f1 for cell in line] for name, line in cells["kNN"].items()}
            boxes = figures.draw_f1_boxes(f1, self._columns, protocol, self._setup)
            yield self._save(boxes, f"{protocol}/fig5")

    def _detect(self, study: Study) -> dict[str, Result]:
        """Table VI's line for one data set, by column title."""
        columns = [c for c in self._columns if c.contender.in_anomaly_table and c.schedule in (ANOMALY_SCHEDULE, None)]
        return {
            f"{detector}: {column.contender.title}": Result(
                study.detect(column, detector),
                study.classify(column, "kNN").sizes,
                published_score(detector, study.dataset, column.title),
            )
            for detector in DETECTORS
            for column in columns
        }

    def _accuracy_table(self, number: str, judge: str, cells: dict[str, list[Cell]], protocol: str) -> Table:
        titles = [column.title for column in self._columns]
        results = {
            name: [
                Result(cell.accuracy, cell.sizes, published_score(judge, name, title))
                for title, cell in zip(titles, line, strict=True)
            ]
            for name, line in cells.items()
        }
        title = f"Table {number}. Accuracy of {judge} in percent, ten-fold cross-validation"
        notes = [f"Protocol {protocol}: {PROTOCOLS[protocol]}.", f"{ROWS_NOTE} {OPT_NOTE} GIRM is a reconstruction."]
        if cfs := (claim := compare_with_all(titles, results))["cells"]:
            self.claims.append({"protocol": protocol, "classifier": judge} | claim)
            notes.append(
                f"With {judge}, CFS keeps or improves the accuracy of all features in {claim['kept']} of "
                f"{len(cfs)} cells, in {sum(cell['selects_all'] for cell in cfs)} of them by selecting every "
                f"column. The paper's figures do in {claim['kept_as_published']}."
            )
            self.tell(f"Protocol {protocol}: {notes[-1]}")
        return Table(title, protocol, self._setup, notes, titles, lay_out(results, ranked=True))

    def _anomaly_table(self, detections: dict[str, dict[str, Result]], protocol: str) -> Table:
        titles = list(next(iter(detections.values())))
        rows = lay_out({name: list(line.values()) for name, line in detections.items()}, ranked=False)
        notes = [f"Protocol {protocol}: {PROTOCOLS[protocol]}.", ANOMALY_NOTE, ROWS_NOTE]
        title = "Table VI. Anomaly detection before and after selection"
        return Table(title, protocol, self._setup, notes, titles, rows)

    def _write_folds(self, cells: dict[str, dict[str, list[Cell]]], protocol: str) -> Path:
        records = [
            {
                "protocol": protocol,
                "budget": self.budget.name,
                "classifier": judge,
                "dataset": name,
                "method": column.title,
                "accuracy": accuracy,
                "f1": f1,
                "setting": selection.setting,
                "classes": selection.n_classes,
                "size": len(selection.subset),
                "features": json.dumps(self.datasets[name].X[:, selection.subset].columns),
                "variant": self.variant,
            }
            for judge, lines in cells.items()
            for name, line in lines.items()
            for column, cell in zip(self._columns, line, strict=True)
            for selection, accuracy, f1 in zip(*cell, strict=True)
        ]
        path = self.folder / protocol / "folds.csv"
        pl.DataFrame(records, infer_schema_length=None).write_csv(path)
        return path

    def _write_embeddings(self, contenders: list[Contender]) -> Iterator[Path]:
        name = self._or_stand_in(["derm"], "fig6")[0]
        classes = [str(label) for label in np.unique(self.datasets[name].y)]
        yield self._save(figures.draw_embeddings(self._study(name), contenders, classes, self._variant_note), "fig6")

    def _write_timings(self, contenders: list[Contender]) -> Iterator[Path]:
        parts = []
        for name in self._or_stand_in(TIMED_DATASETS, "fig7"):
            self.tell(f"Timing {name}")
            parts += [time_periods(self._study(name), contender) for contender in contenders]
        timings = pl.concat(parts).with_columns(variant=pl.lit(self.variant))
        timings.write_csv(self.folder / "fig7.csv")
        yield self.folder / "fig7.csv"
        yield self._save(figures.draw_timings(timings, self._variant_note), "fig7")

    def _or_stand_in(self, names: Sequence[str], output: str) -> list[str]:
        if present := [name for name in names if name in self.datasets]:
            return present
        stand_in = max(self.datasets, key=lambda name: len(set(self.datasets[name].y)))
        self.tell(f"{output} shows {stand_in}, for lack of {', '.join(names)}.")
        return [stand_in]

    def _save(self, figure: Figure, stem: str) -> Path:
        path = self.folder / f"{stem}.{self.image_format}"
        figure.savefig(path, dpi=120)
        return path
