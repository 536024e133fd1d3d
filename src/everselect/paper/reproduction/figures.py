"""Figures 2, 5, 6 and 7 of the paper."""

import math
import textwrap
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch
from matplotlib.ticker import MaxNLocator
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE

from everselect.methods.published.gbnrs import Granulator
from everselect.paper.reproduction.contenders import Contender, schedule_title
from everselect.paper.reproduction.study import TIMING_SCHEDULE, Study

EMBEDDING_SCHEDULE = (0.3, 0.4)


def _color(index: int) -> Any:
    """Ten strong colours, then their pale twins."""
    return colormaps["tab20"](2 * index % 20 + index // 10 % 2)


def _panels(n_rows: int, n_columns: int, size: tuple[float, float], title: str, note: str = "") -> tuple[Figure, Any]:
    width = max(8, size[0] * n_columns)
    lines = textwrap.wrap(note, int(16 * width))
    figure = Figure((width, size[1] * n_rows + 0.9 + 0.15 * len(lines)), layout="constrained")
    figure.suptitle(title)
    figure.supxlabel("\n".join(lines), fontsize=8, color="dimgray")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False)


def draw_ball_generation(seed: int) -> Figure:
    """Fig. 2: three classes in the plane, covered by GBNRS with ever purer balls."""
    points, labels = make_blobs(450, centers=[(0, 0), (4, 0.5), (1.7, 3.6)], random_state=seed)
    purities = (0.65, 0.95, 1.0)
    note = "A ball is halved by 2-means while its purity is too low. Rows in no ball were dropped as noise."
    figure, grid = _panels(1, len(purities), (3.5, 3.4), "Fig. 2. Granular balls being generated", note)
    for axes, purity in zip(grid.flat, purities, strict=True):
        balls = Granulator(purity, None, 2, seed).build(points, labels).balls(np.ones(len(points)))
        axes.scatter(*points.T, s=5, color=[_color(label) for label in labels])
        for center, radius, label in zip(balls.centers, balls.radii, balls.labels, strict=True):
            axes.add_patch(Circle(center, radius, facecolor=(_color(label), 0.08), edgecolor=_color(label)))
        axes.set(title=f"Purity ≥ {purity:g}: {len(balls.radii)} balls", aspect="equal", xticks=[], yticks=[])
        axes.set(xlim=(-3.6, 7.6), ylim=(-4, 7.2))
    return figure


def draw_f1_boxes(scores: dict[str, list[list[float]]], columns: list[Contender], protocol: str, note: str) -> Figure:
    """Fig. 5: per data set, a box of the ten folds' F1 scores for each column of the tables."""
    across = min(len(scores), 2 if len(scores) == 4 else 3)
    title = f"Fig. 5. Macro F1 of kNN over ten folds, protocol {protocol}"
    note = f"Whiskers reach the lowest and the highest fold. {note}"
    figure, grid = _panels(math.ceil(len(scores) / across), across, (4.2, 2.6), title, note)
    methods = dict.fromkeys(column.name for column in columns)
    colors = {method: _color(index) for index, method in enumerate(methods)}
    ticks = [schedule_title(column.schedule) if column.schedule else column.title for column in columns]
    for axes, (dataset, folds) in zip(grid.flat, scores.items(), strict=False):
        boxes = axes.boxplot(folds, whis=(0, 100), patch_artist=True, medianprops={"color": "black"})["boxes"]
        for box, column in zip(boxes, columns, strict=True):
            box.set_facecolor(colors[column.name])
        axes.set_xticks(range(1, len(columns) + 1), ticks, rotation=90, fontsize=7)
        axes.set(title=dataset, ylabel="F1")
    for axes in grid.flat[len(scores) :]:
        axes.remove()
    figure.legend([Patch(color=color) for color in colors.values()], list(colors), loc="outside right upper")
    return figure


def draw_embeddings(study: Study, contenders: list[Contender], class_names: list[str], variant_note: str) -> Figure:
    """Fig. 6: t-SNE of all features, and of the rows so far in each period's subset."""
    trial = study.trials[0]
    X, y = trial.X[trial.visible], trial.y[trial.visible]

    def scatter(axes: Any, title: str, rows: Any, subset: list[int]) -> None:
        def embed() -> Any:
            # The zero columns change no distance, and give t-SNE the two that it needs.
            view = np.pad(X[np.ix_(rows, subset)], ((0, 0), (0, 2)))
            tsne = TSNE(perplexity=min(30, len(rows) / 3), init="random", random_state=study.seed)
            return tsne.fit_transform(view).tolist()

        points = np.array(study.store.remember(["t-SNE", subset, len(rows), study.seed, trial.visible_key], embed))
        # In few columns many rows coincide, and the class drawn last would hide the others.
        points += np.random.default_rng(study.seed).normal(0, 0.012 * np.ptp(points), points.shape)
        order = np.argsort(rows)
        axes.scatter(*points[order].T, s=8, color=[_color(label) for label in y[rows][order]])
        axes.set_title(f"{title}\n{len(set(y[rows]))} classes, {len(subset)} of {X.shape[1]} features", fontsize=10)
        axes.set(xticks=[], yticks=[])

    streams = [study.stages(replace(c, schedule=EMBEDDING_SCHEDULE), X, y, c.usual, study.seed) for c in contenders]
    title = f"Fig. 6. t-SNE of {study.dataset} by period, schedule {schedule_title(EMBEDDING_SCHEDULE)}"
    note = f"{len(y):,} rows, slightly jittered. Colours are true classes; the selector is told only those of period 0."
    note = f"{note} {variant_note}"
    figure, grid = _panels(len(streams), 1 + len(streams[0]), (3.1, 2.7), title, note)
    for line, contender, stages in zip(grid, contenders, streams, strict=True):
        scatter(line[0], "Original data", stages[-1].rows, list(range(X.shape[1])))
        line[0].set_ylabel(contender.title, fontsize=12)
        for period, stage in enumerate(stages):
            scatter(line[1 + period], f"Period {period}", stage.rows, stage.subset)
    dots = [Line2D([], [], marker="o", linestyle="", color=_color(label)) for label in range(len(class_names))]
    for text in figure.legend(dots, class_names, loc="outside right center").get_texts():
        text.set_parse_math(False)
    return figure


def draw_timings(timings: pl.DataFrame, variant_note: str) -> Figure:
    """Fig. 7: a panel per method and data set."""
    methods, datasets = (timings[name].unique(maintain_order=True).to_list() for name in ("method", "dataset"))
    note = (
        f"Schedule {schedule_title(TIMING_SCHEDULE)}; mean of {timings['seed'].n_unique()} runs, each with its own "
        f"order of classes. The refit is given all rows so far and their true labels. {variant_note}"
    )
    figure, grid = _panels(len(methods), len(datasets), (3.7, 2.6), "Fig. 7. CPU time of one period", note)
    for (method, dataset), runs in timings.group_by("method", "dataset"):
        axes = grid[methods.index(method), datasets.index(dataset)]
        means = runs.group_by("classes").agg(pl.col("^.*_seconds$").mean()).sort("classes")
        for kind, style in (("continual", "o-"), ("refitted", "s--")):
            axes.plot(means["classes"], means[f"{kind}_seconds"], style, label=kind, markersize=4)
        axes.set_title(f"{method}, {dataset} ({max(runs['rows']):,} rows)", fontsize=10)
        axes.set(xlabel="classes", ylabel="seconds", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    grid[0, 0].legend()
    return figure
