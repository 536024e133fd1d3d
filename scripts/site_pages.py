"""A hook of MkDocs that adds the pages which docs/ lacks: the README as the home page, and the reference."""

from importlib import import_module
from pathlib import Path

from mkdocs.structure.files import File

PUBLIC = [
    "everselect",
    "everselect.report",
    "everselect.methods",
    "everselect.baselines",
    "everselect.experiments",
    "everselect.paper",
]
RESULTS = {
    "everselect.knowledge.records": "PeriodRecord Drift Step",
    "everselect.knowledge.findings": "Finding Advice",
    "everselect.knowledge.reasons": "FeatureReason ClassReason Difference",
    "everselect.learning.teaching.questions": "Query",
    "everselect.learning.teaching.explanations": "Explanation RowDifference",
    "everselect.learning.teaching.scoring": "Evaluation ClassScore Confusion",
    "everselect.learning.columns.curve": "CurvePoint",
    "everselect.learning.columns.estimate": "ClassRecall Recall",
    "everselect.experiments.replay.prequential": "FoundClass",
    "everselect.experiments.replay.measures": "ReplayPeriod Accuracy Run Discovery",
    "everselect.experiments.replay.standings": "Standing",
}


def on_files(files, config):
    readme = Path(config.config_file_path).with_name("README.md").read_text(encoding="utf-8")
    pages = {"index.md": readme.replace("](docs/", "]("), "reference/results.md": results_page()}
    pages |= {f"reference/{name}.md": module_page(import_module(name)) for name in PUBLIC}
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))
    return files


def module_page(module):
    names = sorted(module.__all__, key=lambda name: name != "ContinualFeatureSelector")
    entries = (f"::: {module.__name__}.{name}" for name in names)
    return "\n\n".join([f"# {module.__name__}", module.__doc__, *entries])


def results_page():
    entries = (
        f"::: {module}.{name}\n    options:\n      members: false"
        for module, names in RESULTS.items()
        for name in names.split()
    )
    return "\n\n".join(["# Results", "What the methods and attributes return.", *entries])
