"""Run the paper's section 5 and write its tables and figures into one folder."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from numpy.typing import NDArray

from everselect.errors import InputError
from everselect.experiments.datasets import MissingDatasetError, load_dataset
from everselect.paper.reproduction import figures
from everselect.paper.reproduction.contenders import Contender, schedule_title
from everselect.paper.reproduction.protocols import N_FOLDS, PROTOCOLS, Budget, plan_trials
from everselect.paper.reproduction.study import ANOMALY_SCHEDULE, DETECTORS, FALSE_ALARMS, ResultStore, Study
from everselect.paper.reproduction.tables import Line, compare_with_all, published_score, write_table

ACCURACY_TABLES = {"table3": ("III", "kNN"), "table4": ("IV", "SVM"), "table5": ("V", "DT")}
OUTPUTS = (*ACCURACY_TABLES, "table6", "fig2", "fig5", "fig6", "fig7")
_SCORED = (*ACCURACY_TABLES, "table6", "fig5")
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

Dataset = tuple[pl.DataFrame, NDArray[Any]]


def load_datasets(names: Sequence[str], folder: Path | None, tell: Callable[[str], None]) -> dict[str, Dataset]:
    """Load what can be had, and tell what cannot."""
    datasets = {}
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError(f"{name!r} cannot name a data set. Use letters, digits, dots, hyphens and underscores.")
        try:
            _, y = datasets[name] = load_dataset(name, folder)
        except MissingDatasetError as error:
            tell(f"Skipping {name}: {error}")
            continue
        if len(set(y)) < 3 or len(y) < 2 * N_FOLDS:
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
        judges = {ACCURACY_TABLES.get(output, ("", "kNN"))[1] for output in outputs if output in _SCORED}
        for protocol in protocols if judges else ():
            yield from self._write_scores(outputs, protocol, sorted(judges))
        if "fig2" in outputs:
            yield self._save(figures.draw_ball_generation(self.seed), "fig2")
        continual = [contender for contender in self.contenders if contender.continual]
        for output, write in (("fig6", self._write_embeddings), ("fig7", self._write_timings)):
            if output in outputs and continual:
                yield from write(continual)
            elif output in outputs:
                self.tell(f"Skipping {output}: it shows continual methods, and none was chosen.")

    @property
    def _variant_note(self) -> str:
        return VARIANT_NOTES[self.variant] if any(c.revision == self.variant for c in self.contenders) else ""

    def _study(self, name: str, protocol: str = "paper") -> Study:
        trials = plan_trials(*self.datasets[name], protocol, self.budget, self.seed)
        return Study(name, trials, self.budget, self.store, self.seed)

    def _write_scores(self, outputs: Sequence[str], protocol: str, judges: list[str]) -> Iterator[Path]:
        columns = [column for contender in self.contenders for column in contender.columns]
        detecting = [c for c in columns if c.in_anomaly_table and c.schedule in (ANOMALY_SCHEDULE, None)]
        tables: dict[str, dict[str, Line]] = {judge: {} for judge in judges}
        detections: dict[str, Line] = {}
        for position, name in enumerate(self.datasets, 1):
            self.tell(f"Protocol {protocol}: {name} ({position} of {len(self.datasets)})")
            study = self._study(name, protocol)
            for judge, lines in tables.items():
                lines[name] = {
                    c.title: (study.classify(c, judge), published_score(judge, name, c.title)) for c in columns
                }
            detections[name] = {
                f"{detector}: {c.name}": (study.detect(c, detector), published_score(detector, name, c.title))
                for detector, c in product(DETECTORS, detecting if "table6" in outputs else ())
            }

        (folder := self.folder / protocol).mkdir(exist_ok=True)
        pl.DataFrame(self._folds(tables, protocol), infer_schema_length=None).write_csv(folder / "folds.csv")
        yield folder / "folds.csv"
        setup = f"{self.budget.describe()} {self._variant_note}".strip()
        about = f"Protocol {protocol}: {PROTOCOLS[protocol]}."
        for output, (number, judge) in ACCURACY_TABLES.items():
            if output in outputs:
                title = f"Table {number}. Accuracy of {judge} in percent, ten-fold cross-validation"
                notes = [about, f"{ROWS_NOTE} {OPT_NOTE} GIRM is a reconstruction."]
                notes += self._claim(tables[judge], judge, protocol)
                yield from write_table(folder / output, title, notes, protocol, setup, tables[judge], ranked=True)
        if "table6" in outputs:
            title, notes = "Table VI. Anomaly detection before and after selection", [about, ANOMALY_NOTE, ROWS_NOTE]
            yield from write_table(folder / "table6", title, notes, protocol, setup, detections, ranked=False)
        if "fig5" in outputs:
            f1 = {name: [cell.f1 for cell, _ in line.values()] for name, line in tables["kNN"].items()}
            yield self._save(figures.draw_f1_boxes(f1, columns, protocol, setup), f"{protocol}/fig5")

    def _claim(self, lines: dict[str, Line], judge: str, protocol: str) -> list[str]:
        """Note down how often CFS keeps the accuracy of all features, and return the sentence on it, if any."""
        if not (cfs := (claim := compare_with_all(lines))["cells"]):
            return []
        self.claims.append({"protocol": protocol, "classifier": judge} | claim)
        note = (
            f"With {judge}, CFS keeps or improves the accuracy of all features in {claim['kept']} of "
            f"{len(cfs)} cells, in {sum(cell['selects_all'] for cell in cfs)} of them by selecting every "
            f"column. The paper's figures do in {claim['kept_as_published']}."
        )
        self.tell(f"Protocol {protocol}: {note}")
        return [note]

    def _folds(self, tables: dict[str, dict[str, Line]], protocol: str) -> list[dict[str, Any]]:
        return [
            {"protocol": protocol, "budget": self.budget.name, "classifier": judge, "dataset": name, "method": title}
            | {"accuracy": accuracy, "f1": f1, "setting": setting, "classes": n_classes, "size": len(subset)}
            | {"features": json.dumps(self.datasets[name][0][:, subset].columns), "variant": self.variant}
            for judge, lines in tables.items()
            for name, line in lines.items()
            for title, (cell, _) in line.items()
            for (setting, subset, n_classes), accuracy, f1 in zip(*cell, strict=True)
        ]

    def _write_embeddings(self, contenders: list[Contender]) -> Iterator[Path]:
        name = self._or_stand_in(["derm"], "fig6")[0]
        classes = [str(label) for label in np.unique(self.datasets[name][1])]
        yield self._save(figures.draw_embeddings(self._study(name), contenders, classes, self._variant_note), "fig6")

    def _write_timings(self, contenders: list[Contender]) -> Iterator[Path]:
        records: list[dict[str, Any]] = []
        for name in self._or_stand_in(TIMED_DATASETS, "fig7"):
            self.tell(f"Timing {name}")
            records += chain(*map(self._study(name).timings, contenders))
        timings = pl.DataFrame(records).with_columns(variant=pl.lit(self.variant))
        timings.write_csv(self.folder / "fig7.csv")
        yield self.folder / "fig7.csv"
        yield self._save(figures.draw_timings(timings, self._variant_note), "fig7")

    def _or_stand_in(self, names: Sequence[str], output: str) -> list[str]:
        if present := [name for name in names if name in self.datasets]:
            return present
        stand_in = max(self.datasets, key=lambda name: len(set(self.datasets[name][1])))
        self.tell(f"{output} shows {stand_in}, for lack of {', '.join(names)}.")
        return [stand_in]

    def _save(self, figure: Figure, stem: str) -> Path:
        path = self.folder / f"{stem}.{self.image_format}"
        figure.savefig(path, dpi=120)
        return path
