"""The manual's examples run, its links lead somewhere, and the docstrings behind its reference are complete."""

import doctest
import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from contextlib import closing
from http.client import HTTPConnection
from importlib import import_module
from pathlib import Path
from threading import Thread

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from everselect import ContinualFeatureSelector, load
from everselect.cli import main
from everselect.methods import Method

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# `paper` is left out because it downloads data and takes minutes.
PLAIN_COMMAND = re.compile(r"(python examples/|everselect (?!paper))('[^']*'|[^|<>*$'])*")
PLANT = "python examples/plant.py"
INIT = "everselect init plant.kb history.csv --label state"
UPDATE = "everselect update plant.kb week-01.csv"

# What a page takes for granted.
GIVEN = {
    "docs/command.md": [PLANT],
    "docs/knowledge-base.md": [PLANT, INIT, UPDATE],
    "docs/pipeline.md": [PLANT],
    "docs/python.md": [PLANT],
    "docs/replay.md": [PLANT],
    "docs/report.md": [PLANT, INIT],
}
RUN_ELSEWHERE = ["README.md", "docs/budgets.md", "docs/scale.md", "docs/weekly-job.md"]


def blocks(page):
    return FENCE.findall((ROOT / page).read_text(encoding="utf-8"))


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "python":
        subprocess.run([sys.executable, ROOT / arguments[0]], check=True)
        return ""
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    return result.stdout


def examples(page):
    """Return the page's Python blocks, and its shell blocks that hold nothing but plain commands."""
    return [
        (language, code)
        for language, code in blocks(page)
        if language == "python" or (language == "sh" and all(map(PLAIN_COMMAND.fullmatch, code.splitlines())))
    ]


def run_page(page, adapt=str):
    """Run the examples in order. Return their variables, and what each command printed."""
    names, printed = {"__name__": "__main__"}, {}
    for language, code in examples(page):
        code = adapt(code)
        assert not re.search(r"://(?!127\.0\.0\.1:)", code), "an example that names a host needs a local stand-in"
        if language == "python":
            exec(compile(code, f"an example of {page}", "exec"), names)
        else:
            printed |= {line.split()[1]: run_command(line) for line in code.splitlines()}
    return names, printed


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if page not in RUN_ELSEWHERE and examples(page)])
def test_the_examples_run(page):
    for line in GIVEN.get(page, []):
        run_command(line)
    run_page(page)


def test_the_readme_leads_to_a_named_class_and_a_report():
    _, printed = run_page("README.md")
    assert "load, heat" in printed["init"]
    assert all(word in printed[command] for command in ("update", "show") for word in ("new-1", "flow"))
    assert "leak" in Path("report.html").read_text(encoding="utf-8")
    assert pl.read_csv("small.csv").columns == ["load", "heat", "flow"]


def test_both_budgets_swap_a_column_in_for_the_new_class():
    _, printed = run_page("docs/budgets.md")
    assert load("boiler.kb").history_[1].added_features == ["s11_mean", "s11_peak"]
    assert "sacrifices 'draught', 'wet-fuel'" in printed["score"]
    assert "Swapped in" in printed["update"] and len(load("panel.kb").classes_) == 9


@pytest.mark.skipif(not shutil.which("sh"), reason="the job is a shell script")
def test_the_weekly_job_mails_only_news_and_failures(tmp_path):
    run_command(PLANT)
    run_page("docs/weekly-job.md")
    (script,) = (code for _, code in blocks("docs/weekly-job.md") if code.startswith("#!"))
    Path("weekly.sh").write_text(script)
    for folder in ("incoming", "bin"):
        Path(folder).mkdir()
    Path("bin/mail").write_text('#!/bin/sh\necho "$2"\ncat\n')
    Path("bin/mail").chmod(0o755)
    path = os.pathsep.join([str(tmp_path / "bin"), sysconfig.get_path("scripts"), os.defpath])

    def mail_after(name):
        shutil.move(name, "incoming")
        job = ["sh", tmp_path / "weekly.sh"]
        return subprocess.check_output(job, cwd="bin", env=os.environ | {"PATH": path}, text=True)

    assert mail_after("week-02.csv") == ""
    news = mail_after("week-03.csv")
    assert all(words in news for words in ("Something new", "new-2", "vibration"))
    assert "everselect rename plant.kb new-2" in Path("report.html").read_text(encoding="utf-8")
    sheet, checked = pl.read_csv("ask.csv"), pl.read_csv("week-03-checked.csv")["state"]
    sheet.filter(period=3).with_columns(label=checked[sheet.filter(period=3)["position"]]).write_csv("ask.csv")
    (last,) = (code for language, code in blocks("docs/weekly-job.md") if language == "console")
    labelled, scored = map(run_command, last.splitlines())
    assert "renamed new-2 to rattle" in labelled
    assert "Accuracy on 190 labelled rows" in scored
    Path("week-04.csv").write_text("load,heat\n1,2\n")
    assert "update failed" in mail_after("week-04.csv")
    assert [period.n_rows for period in load("plant.kb").history_] == [600, 220, 190, 220]


def test_the_examples_of_scale_run_on_a_local_cluster():
    distributed = pytest.importorskip("distributed")
    run_command(PLANT)
    run_command(INIT)
    files = {"history/0": "history", "week/0": "week-01", "monday": "week-02", "tuesday": "week-03"}
    for target, source in files.items():
        Path(target).parent.mkdir(exist_ok=True)
        pl.read_csv(f"{source}.csv").drop("day").write_parquet(f"{target}.parquet")
    anndata, types = pytest.importorskip("anndata"), [0, 1] * 30
    cells = anndata.AnnData(
        np.random.default_rng(0).poisson(9 * np.eye(2, 9)[types] + 1), {"cell_type": types, "donor": 1}
    )
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad("atlas.h5ad")
        cells.write_h5ad("sample.h5ad")
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **loopback) as cluster:

        def adapt(code):
            return code.replace("tcp://scheduler:8786", cluster.scheduler_address).replace("--label", "--force --label")

        names, _ = run_page("docs/scale.md", adapt)
        names["client"].close()
    assert pl.read_parquet("classes.parquet").height == pl.read_parquet("week").height
    assert 0 < anndata.read_h5ad("panel.h5ad").n_vars < 9


@pytest.mark.filterwarnings("ignore:For lack of 10 clearly different rows")
@pytest.mark.parametrize("flag", [bool, int])
def test_the_web_service_takes_false_and_0_for_values_and_answers_number_classes(flag):
    pytest.importorskip("onnxruntime")
    # Only a gap sets class 3 apart from class 0, and class 4 from class 1.
    rows = [(flag(0), 0), (flag(1), 0), (flag(0), 9), (None, 0), (flag(1), None)]
    X = pl.DataFrame(rows * 60, ["open", "level"], orient="row").cast({"level": pl.Float64})
    X = X.with_columns(pl.col("level") + np.random.default_rng(0).normal(0, 0.2, 300))
    ContinualFeatureSelector(keep=X.columns, categorical=["open"]).fit(X, np.arange(300) % 5).to_onnx("model.onnx")
    (service,) = (code for _, code in blocks("docs/sharing.md") if "ThreadingHTTPServer(" in code)
    exec(service, names := {})
    with names["server"] as server:
        for label, row in enumerate(rows):
            Thread(target=server.handle_request).start()
            with closing(HTTPConnection(*server.server_address)) as client:
                client.request("POST", "/", json.dumps(dict(zip(X.columns, row, strict=True))))
                answer = json.load(client.getresponse())
            assert answer["label"] == label and answer["probabilities"][str(label)] > 0.9


def modules_with_examples():
    source = ROOT / "src"
    paths = (path for path in sorted(source.rglob("*.py")) if ">>> " in path.read_text(encoding="utf-8"))
    return [".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__") for path in paths]


@pytest.mark.parametrize("module", modules_with_examples())
def test_the_docstring_examples_run(module):
    results = doctest.testmod(import_module(module))
    assert results.attempted
    assert not results.failed


def public_callables():
    for package in ("", ".baselines", ".experiments", ".methods", ".paper", ".report"):
        module = import_module(f"everselect{package}")
        for export in filter(callable, (getattr(module, name) for name in module.__all__)):
            yield export, None
            if inspect.isclass(export):
                methods = inspect.getmembers(export, inspect.isfunction)
                ours = (f for name, f in methods if name[0] != "_" and f.__module__.startswith("everselect"))
                yield from ((function, export) for function in ours)


def documented(docstring, section):
    found = re.search(rf"^{section}\n-+\n(.*?)(?=\n\n|\Z)", docstring, re.MULTILINE | re.DOTALL)
    entries = re.findall(r"^(\S.*?)(?: : .*)?$", found[1], re.MULTILINE) if found else []
    return {name.strip(" *") for entry in entries for name in entry.split(",")}


def described(docstring):
    return documented(docstring, "Parameters") or set(re.findall(r"`(\w+)`", docstring))


def described_elsewhere(function, owner):
    """A class describes the parameters that its methods share, and the protocol those of its four steps."""
    step = getattr(Method, function.__name__, None) if owner else None
    shared = documented(inspect.getdoc(Method if step else owner) or "", "Other Parameters") if owner else set()
    return shared | (described(inspect.getdoc(step)) if step else set())


def test_every_public_parameter_is_described_and_no_other():
    wrong = {}
    for item, owner in public_callables():
        docstring = inspect.cleandoc(item.__doc__ or "")
        takes_none = inspect.isclass(item) and (issubclass(item, Exception) or item is Method)
        parameters = set() if takes_none else set(inspect.signature(item).parameters) - {"self"}
        listed = documented(docstring, "Parameters") or documented(docstring, "Attributes") & parameters
        in_prose = set() if inspect.isclass(item) else described(docstring)
        listed |= (in_prose | described_elsewhere(item, owner)) & parameters
        if not docstring or listed != parameters:
            wrong[item.__qualname__] = listed ^ parameters
    assert wrong == {}


def prose(path):
    return FENCE.sub("", path.read_text(encoding="utf-8"))


def anchors(path):
    headings = re.findall(r"^#+ (.+)$", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    here, broken = ROOT / page, []
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(here)):
        target = here.parent / name if name else here
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in prose(ROOT / "README.md")] == []
