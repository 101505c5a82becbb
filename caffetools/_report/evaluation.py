"""A net's evaluation as one HTML page: its figures, its confusions and pictures of its mistakes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from caffetools._analysis.metrics.figures import ClassFigures, Evaluation, percent
from caffetools._formats.lists.class_names import ClassNames
from caffetools._report import markup
from caffetools._report.exhibits import Exhibit
from caffetools._report.figures import card, figure
from caffetools._report.markup import Budget, bars, command_block, note, section, tag, text

MOST_EXHIBITS = {"classes": 160, "detections": 60, "masks": 60}

_PICTURES_BYTES = 8_000_000
_MOST_CLASSES = 1000
_MOST_IN_MATRIX = 24
_LONGEST_TITLE = 80
_ORDERS = {
    "classes": "The most confident come first. Among those, it is often the label that is wrong.",
    "detections": "The surest wrong detections come first. Only scores from 50% on are shown.",
    "masks": "Those with the most pixels that are confidently wrong come first.",
}


class Context(NamedTuple):
    """What the page says about the run."""

    source: str
    net: str
    expected: float | None  # by --expect_accuracy
    next_steps: Iterable[tuple[str, Iterable[str]]]  # each a sentence and its commands


def evaluation_page(report: Evaluation, context: Context, exhibits: Iterable[Exhibit]) -> str:
    panels = [section("Classes", _classes(report)), section("Confusions", _confusions(report))]
    body = [
        _verdict(report, context.expected),
        markup.facts(_facts(report)),
        note(f"The output '{report.blob}' of {context.net}. Images: {report.preprocessing}."),
        tag("div", panels, "panels"),
        section(f"Mistakes ({report.mistakes:,})", _mistakes(report, context, exhibits), "wide"),
    ]
    return markup.document(context.source, "evaluate", body)


def _verdict(report: Evaluation, expected: float | None) -> str:
    if report.failures:
        return markup.verdict("Failed", "failed", (tag("p", text(f)) for f in report.failures))
    if expected is None:
        return ""
    title, value = report._headlines()[0]
    sentence = f"{title} is {percent(value)}, and --expect_accuracy asks for {percent(expected)}."
    return markup.verdict("Passed", "sound", [tag("p", text(sentence))])


def _facts(report: Evaluation) -> Iterator[tuple[str, str]]:
    for title, value in report._headlines():
        yield title, percent(value)
    yield "Records", f"{report.count:,}"
    yield "With a mistake", f"{report.mistakes:,}"
    if report.ignored:
        yield report._ignored_title, f"{report.ignored:,}"


def _classes(report: Evaluation) -> Iterator[str]:
    """A long table starts with the weakest classes, since that is where the work is."""
    occurring, columns = report._occurring_classes(), report.per_class[0].columns
    is_long = len(occurring) > _MOST_IN_MATRIX
    shown = report._weakest_first()[:_MOST_CLASSES] if is_long else occurring
    headings = (tag("th", text(title)) for title in ("Class", report._unit, *columns.values()))
    rows = [tag("tr", headings), *map(_class_row, shown)]
    yield tag("div", tag("table", rows, "figures"), "scrolls")
    if is_long:
        yield note("The weakest classes come first.")
    if left_out := len(occurring) - len(shown):
        yield note(f"Left out: {left_out:,} more, which --json lists.")


def _class_row(row: ClassFigures) -> str:
    cells = [tag("th", _title(row.title)), tag("td", f"{row.count:,}")]
    for name in row.columns:
        value = getattr(row, name)
        cells.append(tag("td", percent(value), "share", style=f"--share:{value or 0:.1%}"))
    return tag("tr", cells)


def _title(title: str) -> str:
    return tag("bdi", text(title[:_LONGEST_TITLE]))


def _confusions(report: Evaluation) -> Iterator[str]:
    classes, titles = report._occurring_classes(), report._titles()
    if report.confusion and len(classes) <= _MOST_IN_MATRIX:
        yield tag("div", _matrix(report.confusion, classes), "scrolls")
        yield note(f"{report._unit}: a row for each true class, a column for each predicted one.")
    elif report._confusions:
        yield bars(
            (f"{titles[label][:_LONGEST_TITLE]} → {titles[predicted][:_LONGEST_TITLE]}", count)
            for label, predicted, count in report._confusions
        )
        yield note("The commonest: the true class, and then the predicted one.")


def _matrix(counts: list[list[int]], classes: list[ClassFigures]) -> str:
    """A wrong cell is the redder the nearer it comes to the worst, as a share of its row."""
    shares = {
        (true.label, given.label): counts[true.label][given.label] / max(true.count, 1)
        for true in classes
        for given in classes
    }
    worst = max((share for (row, column), share in shares.items() if row != column), default=0)

    def cell(row: int, column: int) -> str:
        if not counts[row][column]:
            return tag("td", "")
        kind, scale = ("right", 1.0) if row == column else ("wrong", worst)
        strength = 0.1 + 0.5 * shares[row, column] / scale
        count = counts[row][column]
        return tag("td", _short(count), kind, style=f"--share:{strength:.0%}", title=f"{count:,}")

    is_upright = all(len(row.title) <= 3 for row in classes)
    headings = [tag("th", ""), *(tag("th", _title(column.title)) for column in classes)]
    rows = [tag("tr", headings, "" if is_upright else "turned")]
    for row in classes:
        cells = (cell(row.label, column.label) for column in classes)
        rows.append(tag("tr", [tag("th", _title(row.title)), *cells]))
    return tag("table", rows, "matrix")


def _short(count: int) -> str:
    """Pixels run to billions."""
    for unit, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= 10 * size:
            return f"{round(count / size)}{unit}"
    return str(count)


def _mistakes(report: Evaluation, context: Context, exhibits: Iterable[Exhibit]) -> Iterator[str]:
    if not report.mistakes:
        return
    yield tag("p", text(_ORDERS[report.task]))
    for sentence, commands in context.next_steps:
        yield command_block(sentence, commands)
    named = [(row.label, row.name) for row in report.per_class if row.name]
    names = ClassNames(named, [], "")
    kind = "titled" if report.task == "classes" else "titled large"

    def card_of(exhibit: Exhibit) -> str:
        figures = (figure(picture, names, *remarks) for picture, remarks in exhibit.figures)
        return card(figures, exhibit.heading, kind)

    cards = Budget(_PICTURES_BYTES).first(map(card_of, exhibits))
    yield tag("div", cards, "cards mistakes")
    if left_out := report.mistakes - len(cards):
        yield note(f"Left out: {left_out:,} more. --mistakes FILE lists them all.")
