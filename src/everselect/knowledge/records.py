"""What the knowledge base remembers about its own past, and about the columns that it chose."""

from dataclasses import dataclass, field
from typing import Any, Literal

from everselect.knowledge.classes import Name
from everselect.knowledge.findings import Finding
from everselect.wording import counted

StepKind = Literal["fit", "period", "edit"]


@dataclass(frozen=True)
class Move:
    """The shift of a class's mean in one number column. The outer 5% of values at either end are pulled in."""

    column_id: int
    before: float
    after: float
    size: float  # In the class's standard deviations.


@dataclass(frozen=True)
class Drift:
    """How far a class stood, in one period, from where it began or was last reported to have moved to.

    Attributes
    ----------
    class_id : int
    column_id : int
        The number column in which its mean has shifted most.
    size : float
        That shift, in the class's standard deviations.
    since : int
        The period of its last reported move, or 0.
    moves : tuple of Move
        If this one was reported, the columns that have shifted, the farthest first.
    overall : Move or None
        The largest shift from the class's first rows, whatever has been reported since. None in older files.
    """

    class_id: int
    column_id: int
    size: float
    since: int = 0
    moves: tuple[Move, ...] = ()
    overall: Move | None = None


@dataclass(frozen=True)
class Digest:
    """What a batch is known by when it comes again, in any order of rows.

    `whole` covers all that was read. The `shares` serve once columns have been retired, added or mended: each has a
    hash of some columns' cells, and one of the labels beside them, or 0. `n_columns` were read and sound.
    """

    n_rows: int
    whole: str
    n_columns: int
    shares: dict[str, tuple[int, int]]


@dataclass(frozen=True)
class PeriodRecord:
    """What happened in one period. In `history_`, classes and columns appear under their current names.

    Attributes
    ----------
    period : int
        0 for the first fit.
    n_rows : int
        0 if its batch was sent again, and counts in a later period.
    n_unknown : int
        Rows of no class known before the period; 0 for the first fit.
    n_pending : int
        Rows in the pending pool afterwards.
    n_classes, n_selected : int
        The numbers of classes and of selected columns afterwards.
    new_classes : list
        The classes that were given or discovered in the period.
    added_features, dropped_features : list of str
        A period drops a column only in a swap, under a full budget.
    class_rows : list of (int, int)
        For each class id that gained rows, how many.
    source : str or None
        The name of the file behind the batch.
    fingerprint : str or None
        Of that file, in a period that was saved in format 3 or earlier.
    findings : list of Finding
    settled_columns : list of str
        The columns that were given for `accept` or `add`.
    digest : str or None
        Of the values that were read, in any order of rows. None for a period from a file of format 1.
    drift : list of Drift
        For each earlier class that received five rows or more.
    digests : list of Digest
        One for each form in which the batch was applied.
    """

    period: int
    n_rows: int
    n_unknown: int
    n_pending: int
    n_classes: int
    n_selected: int
    new_classes: list[Name]
    added_features: list[str]
    class_rows: list[tuple[int, int]]
    source: str | None = None
    fingerprint: str | None = None
    findings: list[Finding] = field(default_factory=list)
    settled_columns: list[str] = field(default_factory=list)
    digest: str | None = None
    drift: list[Drift] = field(default_factory=list)
    digests: list[Digest] = field(default_factory=list)
    dropped_features: list[str] = field(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        """The texts of the findings that are not news."""
        return [finding.text for finding in self.findings if not finding.news]

    @property
    def step_kind(self) -> StepKind:
        return "period" if self.period else "fit"

    @property
    def headline(self) -> str:
        """The period's words in the log."""
        name = f"period {self.period}" if self.period else "the first fit"
        return f"{name}, {counted(self.n_rows, 'row')}" + (f" from {self.source}" if self.source else "")


@dataclass(frozen=True)
class Step:
    """One entry of the log.

    Attributes
    ----------
    step : int
        0 for the first fit.
    kind : {"fit", "period", "edit"}
    text : str
    period : int
        The period that it was, or for an edit the one that it followed.
    time : str or None
        In ISO 8601 and UTC. None for a step from a file of format 1.
    joined : bool
        One `undo` takes it back together with the step before it.
    findings : tuple of Finding
        Those of an edit. A period's are in its record.
    earlier_arguments : dict
        The selector's arguments that the step changed, as they were before, in the form that a file holds.
    added_features, dropped_features : tuple of str
        What an edit did to the selection. A period's changes are in its record.
    withdrawn : tuple of (int, int)
        The periods and class ids whose drift an edit refuted.
    """

    step: int
    kind: StepKind
    text: str
    period: int
    time: str | None = None
    joined: bool = False
    findings: tuple[Finding, ...] = ()
    earlier_arguments: dict[str, Any] = field(default_factory=dict)
    added_features: tuple[str, ...] = ()
    dropped_features: tuple[str, ...] = ()
    withdrawn: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Disputed:
    """A label that was held back as a likely slip, with the address of its row."""

    row: str
    label: Name


@dataclass(frozen=True)
class TakenClass:
    """A class of a summary, with the id that it got here, or `UNKNOWN` if it was rejected, and its count."""

    their_id: int
    their_name: Name
    id: int
    size: int


@dataclass(frozen=True)
class Absorbed:
    """The summary that was last taken from a site."""

    site: str
    step: int
    digest: str
    classes: tuple[TakenClass, ...]
    history: str = ""


@dataclass(frozen=True)
class Feature:
    """A selected column, by id, with the pairs of class ids that it separates. `kept` ones are the user's."""

    column: int
    period: int
    gain: float | None = None
    pairs: tuple[tuple[int, int], ...] = ()
    kept: bool = False


@dataclass(frozen=True)
class Rank:
    """One column, or one bundle, given all that rank before it."""

    columns: tuple[int, ...]
    gain: float = 0.0  # What it adds to the mean recall on rows that were left out.
    worth: float = 0.0  # A smooth form of the gain, for `tolerance`. It is at most 0 if chance could explain it.
    pairs: tuple[tuple[int, int], ...] = ()  # The class ids that it helps most to tell apart.


@dataclass(frozen=True)
class Ranking:
    """The selected columns in the order of their worth, for the classes with these ids. The `kept` ones come first."""

    ranks: tuple[Rank, ...]
    class_ids: tuple[int, ...]
    kept: tuple[int, ...] = ()
