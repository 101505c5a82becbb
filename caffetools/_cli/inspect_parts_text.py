"""The reports of inspect on a list, a mean or single records, as lines for people."""

from collections.abc import Iterator

from caffetools._analysis.findings import class_title
from caffetools._analysis.project.report import ProjectReport
from caffetools._base.wording import counted, first_few, shape_text
from caffetools._cli.console import section
from caffetools._cli.inspect_text import (
    MOST_ROWS,
    histogram_lines,
    numbers_line,
    problem_lines,
    with_rest,
)
from caffetools._cli.project_text import project_lines
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.recognise import format_named
from caffetools._jobs.inspect.files import ListReport, MeanFileReport
from caffetools._jobs.inspect.records import BoxRow, Detail, Row

_LABEL_KINDS = {
    "none": "none",
    "numbers": "numbers, for --label_db",
    "mask": "masks, for --label_db",
}


def report_lines(path: str, report: object) -> Iterator[str]:
    if isinstance(report, ListReport):
        yield from _list_lines(path, report)
    elif isinstance(report, MeanFileReport):
        yield from _mean_lines(path, report)
    elif isinstance(report, ProjectReport):
        yield from project_lines(path, report)
    elif isinstance(report, Detail):
        yield from _record_lines(report)


def _box_line(box: BoxRow, names: ClassNames | None) -> str:
    place = f"x {box.xmin:.3f} to {box.xmax:.3f}, y {box.ymin:.3f} to {box.ymax:.3f}"
    parts = [f"{class_title(box.label, names)}: {place}", "difficult" if box.difficult else None]
    return ", ".join(filter(None, [*parts, box.problem]))


def _list_lines(path: str, report: ListReport) -> Iterator[str]:
    yield f"{path}: list, {counted(report.count, 'image')}"
    labels = list(histogram_lines(report.labels, report._names))
    yield from section("labels", labels or [_LABEL_KINDS[report.label_kind]])
    repeated = (f"{r.path} (lines {first_few(r.lines)})" for r in report.repeated[:MOST_ROWS])
    yield from section("repeated", with_rest(repeated, report.repeated))
    if report.missing is not None:
        missing = (f"{m.path} (line {m.line})" for m in report.missing[:MOST_ROWS])
        yield from section("missing", with_rest(missing, report.missing) or ["none"])
    yield from problem_lines(report.problems)


def _mean_lines(path: str, report: MeanFileReport) -> Iterator[str]:
    is_picture = format_named(path) == "image"
    yield f"{path}: {'image, read as a mean' if is_picture else 'mean'}, {shape_text(report.shape)}"
    yield from _values(report)
    yield from problem_lines(report.problems)


def _record_lines(record: Detail) -> Iterator[str]:
    names = record._names
    label = None if record.labels or record.boxes is not None else record.label
    facts = {
        "key": record.key,
        "label": None if label is None else class_title(label, names),
        "labels": record.labels and numbers_line(record.labels),
        "floats": record.floats and numbers_line(record.floats),
        "record": record.dialect and f"{record.dialect}, which Caffe cannot read",
        "also": record.more,
        "shape": record.shape and shape_text(record.shape),
        "format": record.format,
        "bytes": f"{record.bytes:,}",
        "problem": record.error,
    }
    for title, fact in facts.items():
        yield from section(title, [fact] if fact else [])
    yield from _values(record)
    if record.boxes is not None:
        yield from section("boxes", [_box_line(box, names) for box in record.boxes] or ["none"])


def row_columns(row: Row) -> tuple[object, ...]:
    shape = "x".join(map(str, row.shape)) if row.shape else "-"
    label = ",".join(map(str, row.labels)) if row.labels else row.label
    columns = (row.key, "-" if label is None else label, shape, row.bytes)
    return (*columns, row.error) if row.error else columns


def _values(report: MeanFileReport | Detail) -> Iterator[str]:
    if report.mean:
        yield from section("range", [f"{report.min:.6g} to {report.max:.6g}"])
        yield from section("means", [first_few([f"{mean:.6g}" for mean in report.mean])])
