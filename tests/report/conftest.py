import os
import shutil
from contextlib import chdir
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

from everselect import ContinualFeatureSelector, EverselectWarning
from everselect.cli import main
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.records import Drift, Feature, PeriodRecord, Step

ODD_NAMES = [
    "<script>document.title = 'x'</script>",
    '"><img class="intruder" src="x">',
    "$\\frac{$ costs $5",
    "_hidden",
    "-2",
    "it's; echo `id` $HOME",
    "line\nbreak\x00\x1b[31m\u202e",
    "温度 &amp; {{ 7 * 7 }}",
    "W" * 300,
    "冷却水循环泵轴承温度过高导致的严重故障状态",
    "تسرب المضخة 2",
]
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as started:
        yield started


def installed(program):
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not on PATH")
    return path


@pytest.fixture(scope="module")
def browser(playwright):
    return playwright.chromium.launch(executable_path=installed("chromium"), args=FLAGS)


@pytest.fixture(scope="module")
def firefox(playwright):
    """The distribution's own build, which Playwright drives by WebDriver BiDi."""
    return playwright.firefox.launch(channel="moz-firefox", executable_path=installed("firefox-esr"))


def plant_rows(states, seed):
    """Sixty rows of each state. A leak is an idle machine with a low pressure."""
    rng = np.random.default_rng(seed)
    state = np.repeat(states, 60)
    columns = {
        "speed": np.where(state == "running", 1400, 300) + rng.normal(0, 9, len(state)),
        "pressure": np.where(state == "leak", 4100, 7700) + rng.normal(0, 30, len(state)),
        "mode": np.where(state == "running", "automatic", "manual"),
    }
    return pl.DataFrame(columns), state


@pytest.fixture(scope="session")
def make_plant():
    """Fit on two states, then send a batch with a third."""

    def make():
        first, state = plant_rows(["idle", "running"], 0)
        selector = ContinualFeatureSelector("gbnrs", ranges={"pressure": (4000, 8000)}).fit(first, state)
        return selector.partial_fit(plant_rows(["idle", "running", "leak"], 1)[0])

    return make


@pytest.fixture(scope="session")
def plant(make_plant):
    return make_plant()


@pytest.fixture(scope="session")
def first_fit():
    return ContinualFeatureSelector("gbnrs").fit(*plant_rows(["idle", "running"], 0))


@pytest.fixture(scope="session")
def one_class():
    with pytest.warns(EverselectWarning):
        return ContinualFeatureSelector("gbnrs").fit(*plant_rows(["idle"], 0))


@pytest.fixture(scope="session")
def eventful(tmp_path_factory):
    """The file after one update with two tables: the first has a stuck sensor, the second a new class and drift."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("eventful")
    names = ["load", "heat", "flow", """Bob's "p" $HOME""", "hum", "volt"]
    shifts = {"خامل": (0, 0, 0), "مشغول": (12, 0, 0), "hot": (0, 25, 0), "leak": (0, 0, -12)}

    def table(n_states):
        state = rng.permutation(np.repeat(list(shifts)[:n_states], 80))
        values = rng.normal(50, 1, (len(state), 6)) + [(*shifts[name], 0, 0, 0) for name in state]
        return pl.from_numpy(values.round(2), names, orient="row").with_columns(shift=pl.lit("day"), state=state)

    table(3).write_csv(folder / "history.csv")
    table(3).drop("state").with_columns(pl.lit(777).alias(names[3])).write_csv(folder / "week 1.csv")
    moved = table(4).with_columns(pl.col("heat") + 3 * (pl.col("state") == "خامل"))
    moved.drop("state").write_csv(folder / "week 2.csv")
    init = ["init", "my plant.kb", "history.csv", "--label", "state", "--ignore", "shift", "--cost", "flow", "5"]
    with chdir(folder):
        for command in (init, ["update", "my plant.kb", "week 1.csv", "week 2.csv"]):
            assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    return folder / "my plant.kb"


def staged(columns, classes, n_periods, n_selected):
    """Fit, then rewrite the past: all classes but two were discovered, over that many periods."""
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(len(classes)), 6)
    values = rng.normal(0, 1, (len(classes), len(columns)))[ids] + rng.normal(0, 0.05, (len(ids), len(columns)))
    table = pl.from_numpy(values, columns, orient="row")
    table = table.with_columns(pl.Series(columns[-1], [classes[id] for id in ids]))
    selector = ContinualFeatureSelector("gbnrs", ignore=columns[:-60]).fit(table, table[columns[-1]])
    kb = selector.knowledge_
    found = [0, 0, *np.linspace(1, n_periods - 1, len(classes) - 2).astype(int).tolist()]
    since = np.linspace(0, n_periods - 1, n_selected).astype(int).tolist()
    items = [replace(c, period=p, discovered=p > 0, named=p == 0) for c, p in zip(kb.classes.items, found, strict=True)]
    pairs = tuple((0, other) for other in range(1, min(11, len(classes))))
    advice = [Advice("If it cannot be mended", "retire", (columns[-1],))]
    findings = [
        Finding("sensor", f"Column {columns[-1]!r} has gone empty.", advice=advice),
        Finding("labels", columns[0]),
    ]
    history = [
        PeriodRecord(
            period,
            1_234_567,
            int(rng.integers(400_000)) * (period in found[2:]),
            12_345,
            sum(p <= period for p in found),
            sum(p <= period for p in since),
            [item.name for item in items if item.period == period],
            [columns[j] for j, p in enumerate(since) if p == period],
            [(item.id, int(rng.integers(90_000))) for item in items if item.period <= period],
            source=columns[period % len(columns)],
            findings=findings * (period % 20 == 19 or period == n_periods - 1),
            drift=[Drift(item.id, 0, float(3 * rng.random())) for item in items if item.period < period],
        )
        for period in range(n_periods)
    ]
    features = [Feature(j, period, 1 / (2 + j), pairs) for j, period in enumerate(since)]
    classes = replace(kb.classes, items=tuple(items))
    log = tuple(Step(r.period, r.step_kind, r.headline, r.period) for r in history)
    kb = replace(kb, classes=classes, features=tuple(features), records=tuple(history), log=log)
    selector._state = replace(selector._state, kb=kb)
    return selector


@pytest.fixture(scope="session")
def odd():
    """Every column, class, category, warning and file has a name that is awkward somewhere."""
    return staged(ODD_NAMES, ODD_NAMES, 3, len(ODD_NAMES))


@pytest.fixture(scope="session")
def large():
    columns = [f"line_{j // 50}_sensor_{j}_temperature" for j in range(1000)]
    return staged(columns, [f"fault {i}" for i in range(50)], 200, 300)
