"""What the package declares, and what it promises. Installing it is checked by `make check-package`."""

import ast
import re
import sys
import tomllib
from importlib import import_module
from importlib.metadata import distribution, packages_distributions
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = (lines for extra, lines in PROJECT["optional-dependencies"].items() if extra not in ("all", "dev"))
DECLARED = [Requirement(line) for line in chain(PROJECT["dependencies"], *EXTRAS)]

EXPORTS = {
    "everselect": "Adaptive Chunks ContinualFeatureSelector EverselectWarning GBNRS HNRS InputError editing load",
    "everselect.baselines": "GIRM NSI StaticGBNRS StaticHNRS ThreeWayRAR",
    "everselect.experiments": "PAPER_DATASETS Replay SCHEDULES StreamPeriod load_dataset open_stream replay_table",
    "everselect.methods": "Balls Choice Context Cover Members Method UNKNOWN Verdict",
    "everselect.paper": "Departures PaperSelector",
    "everselect.report": (
        "plot_balls plot_class_count plot_class_size plot_curve plot_drift "
        "plot_subset_size plot_unknown_share write_report"
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_the_exports_are_the_promised_ones(name):
    module = import_module(name)
    assert sorted(module.__all__) == EXPORTS[name].split()
    assert all(hasattr(module, export) for export in module.__all__)


def test_exactly_the_imported_packages_are_declared():
    imported = set()
    for path in ROOT.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    owners = packages_distributions()
    needed = {owners.get(module, [module])[0] for module in imported - sys.stdlib_module_names - {"everselect"}}
    needed.add("onnxruntime")  # for trying a frozen model
    needed.add("chardet")  # declared only to keep out its releases under the LGPL
    assert set(map(canonicalize_name, needed)) == {canonicalize_name(requirement.name) for requirement in DECLARED}


def test_nothing_that_an_install_brings_is_under_the_gpl():
    waiting, licences = [*DECLARED], {}
    while waiting:
        wanted = waiting.pop()
        if (key := (wanted.name, *wanted.extras)) in licences:
            continue
        package = distribution(wanted.name)
        fields = ("License-Expression", "License", "Classifier")
        # First lines only: a full text goes on to name the licences of bundled compiler runtimes.
        licences[key] = " ".join(v.partition("\n")[0] for field in fields for v in package.metadata.get_all(field, []))
        for need in map(Requirement, package.requires or []):
            if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                waiting.append(need)
    assert len(licences) > len(DECLARED)
    assert [key for key, text in licences.items() if re.search("GPL|General Public", text)] == []
