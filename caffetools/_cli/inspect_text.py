"""The reports of inspect as lines for people."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

from caffetools._cli.console import counted, escape
from caffetools._jobs.inspect.dataset import DatasetReport
from caffetools._jobs.inspect.files import ListReport, MeanFileReport
from caffetools._jobs.inspect.records import Detail, Row
from caffetools._jobs.inspect.run import Inspection
from caffetools._wording import first_few, shape_text
from caffetools.io._class_names import ClassNames

_MOST_ROWS = 20
_BAR_WIDTH = 30
_NAME_WIDTH = 30
_LABEL_KINDS = {
    "none": "none",
    "numbers": "numbers, for --label_db",
    "mask": "masks, for --label_db",
}


def report_lines(path: str, report: Inspection) -> Iterator[str]:
    if isinstance(report, DatasetReport):
        yield from _dataset_lines(path, report, report._names)
    elif isinstance(report, ListReport):
        yield from _list_lines(path, report, report._names)
    elif isinstance(report, MeanFileReport):
        yield from _mean_lines(path, report)
    elif isinstance(report, Detail):
        yield from _record_lines(report, report._names)


def _dataset_lines(path: str, report: DatasetReport, names: ClassNames | None) -> Iterator[str]:
    shards = f" in {counted(report.shards, 'shard')}" if report.shards else ""
    count = ("the first " if report.count == report.limit else "") + counted(report.count, "record")
    yield f"{path}: {report.backend}{shards}, {count}, {_size(report.bytes)} on disk"
    formats = [
        f"{name if name in ('raw', 'float') else 'encoded ' + name} ({count:,})"
        for name, count in report.formats.items()
    ]
    yield from _section("formats", [", ".join(formats)] if formats else [])
    if report.annotated:
        yield from _section("wrapped", [f"in SSD's AnnotatedDatum ({report.annotated:,})"])
    shapes = [f"{shape_text(row.shape)} ({row.count:,})" for row in report.shapes]
    yield from _section("shapes", [first_few(shapes)] if shapes else [])
    if gaps := report.key_gaps:
        missing = f"{counted(gaps.count, 'number')} missing: {gaps}"
        yield from _section("keys", [f"numbered, {missing if gaps.count else 'no gaps'}"])
    elif report.count:
        yield from _section("keys", ["not numbered"])
    yield from _section("labels", _histogram(report.labels, names))
    if report.identical is not None:
        bad = report.not_datums + report.bad_images
        yield from _section("verified", [f"{bad:,} bad of {report.count:,}"])
        yield from _section("bad", (f"{record.key}: {record.cause}" for record in report.bad))
        groups = (
            first_few([f"{k} (label {n})" for k, n in zip(g.keys, g.labels, strict=True)])
            for g in report.identical[:_MOST_ROWS]
        )
        yield from _section("identical", _with_rest(groups, report.identical))
    yield from _section("disjoint", [f"from {p}" for p, both in report.shared.items() if not both])
    yield from _problems(report.problems)


def _list_lines(path: str, report: ListReport, names: ClassNames | None) -> Iterator[str]:
    yield f"{path}: list, {counted(report.count, 'image')}"
    labels = (
        _histogram(report.labels, names) if report.labels else [_LABEL_KINDS[report.label_kind]]
    )
    yield from _section("labels", labels)
    repeated = (f"{r.path} (lines {first_few(r.lines)})" for r in report.repeated[:_MOST_ROWS])
    yield from _section("repeated", _with_rest(repeated, report.repeated))
    if report.missing is not None:
        missing = (f"{m.path} (line {m.line})" for m in report.missing[:_MOST_ROWS])
        yield from _section("missing", _with_rest(missing, report.missing) or ["none"])
    yield from _problems(report.problems)


def _mean_lines(path: str, report: MeanFileReport) -> Iterator[str]:
    yield f"{path}: mean, {shape_text(report.shape)}"
    yield from _values(report)
    yield from _problems(report.problems)


def _record_lines(record: Detail, names: ClassNames | None) -> Iterator[str]:
    name = names.names.get(record.label, "") if names and record.label is not None else ""
    facts = {
        "key": record.key,
        "label": record.label is not None and f"{record.label} {name}".rstrip(),
        "shape": record.shape and shape_text(record.shape),
        "format": record.format,
        "bytes": f"{record.bytes:,}",
        "problem": record.error,
    }
    for title, fact in facts.items():
        yield from _section(title, [fact] if fact else [])
    yield from _values(record)


def row_columns(row: Row) -> tuple[object, ...]:
    shape = "x".join(map(str, row.shape)) if row.shape else "-"
    columns = (row.key, "-" if row.label is None else row.label, shape, row.bytes)
    return (*columns, row.error) if row.error else columns


def _values(report: MeanFileReport | Detail) -> Iterator[str]:
    if report.mean:
        yield from _section("range", [f"{report.min:.6g} to {report.max:.6g}"])
        yield from _section("means", [first_few([f"{mean:.6g}" for mean in report.mean])])


def _histogram(labels: Mapping[int, int], names: ClassNames | None) -> Iterator[str]:
    if not labels:
        return
    fewest, most = min(labels.values()), max(labels.values())
    each = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    yield f"{counted(len(labels), 'class', 'classes')} of {each}"
    shown = list(labels)
    if len(labels) > 2 * _MOST_ROWS:
        by_size = sorted(labels, key=lambda label: -labels[label])
        shown = by_size[:5] + by_size[-5:]
    titles = [names.names.get(label, "")[:_NAME_WIDTH] if names else "" for label in shown]
    number_width, name_width = max(len(str(label)) for label in shown), max(map(_width, titles))
    for label, title in zip(shown, titles, strict=True):
        count = f"{labels[label]:,}".rjust(len(f"{most:,}"))
        bar = "#" * -(-labels[label] * _BAR_WIDTH // most)
        name = f" {title}{' ' * (name_width - _width(title))}" if name_width else ""
        yield f"{label:>{number_width}}{name}  {count} {bar}"
    if len(shown) < len(labels):
        yield f"the largest and smallest of {min(labels)} to {max(labels)}; --json has all"


def _width(text: str) -> int:
    """Chinese and Japanese characters take two columns of a terminal."""
    return sum(2 if unicodedata.east_asian_width(c) in ("W", "F") else 1 for c in escape(text))


def _with_rest(first_rows: Iterable[str], everything: Sequence[object]) -> list[str]:
    rest = ["and more, which --json lists"] if len(everything) > _MOST_ROWS else []
    return [*first_rows, *rest]


def _problems(problems: list[str]) -> Iterator[str]:
    return _section("problems", problems or ["none"])


def _section(title: str, rows: Iterable[str]) -> Iterator[str]:
    for row in rows:
        yield f"  {title:<10}{row}"
        title = ""


def _size(size: int) -> str:
    scale, unit = (1e9, "GB") if size >= 1e9 else (1e6, "MB") if size >= 1e6 else (1e3, "kB")
    return f"{size / scale:,.1f} {unit}"
