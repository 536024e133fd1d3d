"""The command that reruns the paper's experiments."""

from collections.abc import Collection
from contextlib import closing
from pathlib import Path

import click

from everselect.cli.console import Result, note, say
from everselect.cli.options import json_option
from everselect.errors import InputError

QUICK_DATASETS = "zoo,glass,derm,soybean"
_FOLDER, _EXISTING = (click.Path(exists, file_okay=False, path_type=Path) for exists in (False, True))


def _chosen(text: str | None, known: Collection[str], flag: str) -> list[str]:
    """The known names that a comma-separated list asks for, in their usual order; all of them without a list."""
    names = list(known) if text is None else [name.strip().lower() for name in text.split(",")]
    for name in names:
        if name not in known:
            raise InputError(f"{flag} has no {name!r}. Choose from {', '.join(known)}.")
    return [name for name in known if name in names]


@click.command()
@click.option("-o", "--output", required=True, type=_FOLDER, help="Folder for the results. Give it again to resume.")
@click.option("--data", type=_EXISTING, help="Folder of NAME.csv.gz files. Without it, the data sets are downloaded.")
@click.option("--quick", is_flag=True, help="Everything from a few small data sets, with no download.")
@click.option(
    "--variant",
    type=click.Choice(["text", "released"]),
    default="text",
    help="The paper's methods follow its text, the default, or its authors' released code.",
)
@click.option("--budget", type=click.Choice(["thin", "full"]), help="thin, the default, cuts grids and caps rows.")
@click.option("--protocol", type=click.Choice(["paper", "held-out"]), help="Only this one, in place of both.")
@click.option("--sets", metavar="NAMES", help="Data sets, comma-separated, in place of the paper's fifteen.")
@click.option("--methods", metavar="NAMES", help="Some of all,3ws-rar,nsi,girm,hnrs,gbnrs,adaptive.")
@click.option("--only", metavar="NAMES", help="Some of table3,table4,table5,table6,fig2,fig5,fig6,fig7.")
@click.option("--selector", "selectors", metavar="FILE.py:NAME", multiple=True, help="Add a selector of your own.")
@click.option("--format", "image_format", type=click.Choice(["png", "svg"]), default="png", help="Of the figures.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, help="Of the folds, streams and methods.")
@json_option
def paper(
    output: Path,
    data: Path | None,
    quick: bool,
    variant: str,
    budget: str | None,
    protocol: str | None,
    sets: str | None,
    methods: str | None,
    only: str | None,
    selectors: tuple[str, ...],
    image_format: str,
    seed: int,
) -> Result:
    """Rerun the paper's experiments.

    Writes Tables III to VI and Figures 2, 5, 6 and 7 of "Open Continual Feature Selection via Granular-Ball
    Knowledge Transfer", with the paper's own scores beside ours.
    """
    from everselect.experiments.datasets import BUNDLED, PAPER_DATASETS
    from everselect.paper.reproduction.contenders import built_in_contenders, own_contender
    from everselect.paper.reproduction.protocols import BUDGETS, PROTOCOLS
    from everselect.paper.reproduction.run import OUTPUTS, Reproduction, load_datasets
    from everselect.paper.reproduction.study import ResultStore

    allowance = BUDGETS[budget or ("quick" if quick else "thin")]
    outputs = _chosen(only, OUTPUTS, "--only")
    built_in = built_in_contenders(allowance, variant)
    contenders = [built_in[name] for name in _chosen(methods, built_in, "--methods")]
    for reference in selectors:
        contenders.append(own_contender(reference, [other.name for other in (*built_in.values(), *contenders)]))
    usual_sets = (QUICK_DATASETS if data else ",".join(BUNDLED)) if quick else ",".join(PAPER_DATASETS)
    datasets = load_datasets([name.strip() for name in (sets or usual_sets).split(",")], data, note)

    note(allowance.describe())
    files = []
    try:
        output.mkdir(parents=True, exist_ok=True)
        with closing(ResultStore(output / "results.sqlite")) as store:
            reproduction = Reproduction(
                datasets, contenders, allowance, variant, seed, output, image_format, store, note
            )
            for path in reproduction.write(outputs, _chosen(protocol, PROTOCOLS, "--protocol")):
                files.append(str(path))
                say(str(path))
    except OSError as error:
        raise InputError(f"The results cannot be written ({error}). Choose another folder with -o.") from error
    return {"variant": variant, "budget": allowance.name, "files": files, "claims": reproduction.claims}
