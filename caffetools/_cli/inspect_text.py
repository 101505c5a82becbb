"""The reports of inspect as lines for people."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from caffetools._analysis.contents import IGNORED, SeveralLabels
from caffetools._analysis.copies import Group
from caffetools._analysis.findings import class_title, size_text
from caffetools._analysis.project.report import ProjectReport
from caffetools._analysis.summary import DatasetReport
from caffetools._base.wording import counted, first_few, shape_text, text_width
from caffetools._cli.console import section
from caffetools._cli.project_text import project_lines
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.recognise import format_named
from caffetools._jobs.inspect.files import ListReport, MeanFileReport
from caffetools._jobs.inspect.records import BoxRow, Detail, Row
from caffetools._jobs.inspect.run import Inspection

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
        yield from _dataset_lines(path, report)
    elif isinstance(report, ListReport):
        yield from _list_lines(path, report)
    elif isinstance(report, MeanFileReport):
        yield from _mean_lines(path, report)
    elif isinstance(report, ProjectReport):
        yield from project_lines(path, report)
    elif isinstance(report, Detail):
        yield from _record_lines(report)


def _dataset_lines(path: str, report: DatasetReport) -> Iterator[str]:
    shards = f" in {counted(report.shards, 'shard')}" if report.shards else ""
    count = ("the first " if report.count == report.limit else "") + counted(report.count, "record")
    yield f"{path}: {report.backend}{shards}, {count}, {size_text(report.bytes)} on disk"
    formats = [
        f"{name if name in ('raw', 'float') else 'encoded ' + name} ({count:,})"
        for name, count in report.formats.items()
    ]
    splits = [f"{name} ({count:,})" for name, count in report.splits.items()]
    yield from section("splits", [", ".join(splits)] if splits else [])
    yield from section("formats", [", ".join(formats)] if formats else [])
    if report.annotated:
        yield from section("wrapped", [f"in SSD's AnnotatedDatum ({report.annotated:,})"])
    yield from section("records", (f"{name} ({n:,})" for name, n in report.dialects.items()))
    yield from section("also", (f"{name} ({n:,})" for name, n in report.more.items()))
    shapes = [f"{shape_text(row.shape)} ({row.count:,})" for row in report.shapes]
    yield from section("shapes", [first_few(shapes)] if shapes else [])
    yield from section("keys", _key_lines(report))
    yield from _class_lines(report)
    if report.identical is not None:
        bad = report.not_datums + report.bad_images
        yield from section("verified", [f"{bad:,} bad of {report.count:,}"])
        yield from section("bad", (f"{record.key}: {record.cause}" for record in report.bad))
        yield from section("identical", group_lines(report.identical))
    if report.similar is not None:
        exact = {tuple(group.keys) for group in report.identical or ()}
        rows = group_lines([group for group in report.similar if tuple(group.keys) not in exact])
        rows = rows or ["no others" if exact else "none"]
        if report.too_plain:
            plain = counted(report.too_plain, "image")
            rows.append(f"only exact copies show for {plain}: too flat, too small or no picture")
        yield from section("similar", rows)
    yield from section("disjoint", [f"from {p}" for p, both in report.shared.items() if not both])
    yield from _problems(report.problems)


def _key_lines(report: DatasetReport) -> Iterator[str]:
    gaps = report.key_gaps
    if report._is_unpadded:
        yield "numbered, but out of order"
    elif gaps and gaps.count:
        yield f"numbered, {counted(gaps.count, 'number')} missing: {gaps}"
    elif gaps:
        yield "numbered, no gaps"
    elif report.count:
        yield "not numbered"


def _class_lines(report: DatasetReport) -> Iterator[str]:
    several, names, counts = report.several_labels, report._names, report._class_counts()
    with_more = sum(row.count for row in several) + (report.boxes.images if report.boxes else 0)
    if report._has_target_images:
        yield from section("labels", ["images, or encoded masks, which --verify would count"])
    elif with_more < sum(report.labels.values()) and not report.mask_classes:
        yield from section("labels", _histogram(report.labels if with_more else counts, names))
    yield from section("labels", _number_lines(several))
    yield from section("floats", _number_lines(report.floats))
    if boxes := report.boxes:
        total = (
            f"{boxes.classes.total():,} in {counted(boxes.images, 'image')}; "
            f"{boxes.difficult:,} difficult; {counted(boxes.images_without, 'image')} without"
        )
        yield from section("boxes", [total, *_histogram(counts, names)])
    if report.mask_classes:
        ignored = counts.pop(IGNORED, 0)
        rows = list(_histogram(counts, names, " pixels"))
        if ignored:
            rows.append(f"and {ignored:,} pixels of {IGNORED}, for the loss's ignore_label")
        yield from section("masks", rows)


def _number_lines(lengths: Sequence[SeveralLabels]) -> Iterator[str]:
    for row in lengths[:5]:
        yield f"{row.length:,} a record ({row.count:,}), first {_numbers(row.first)}"
        yield f"by place: {first_few(row.ranges())}"
    if len(lengths) > 5:
        yield f"and {len(lengths) - 5:,} other lengths, which --json lists"


def group_lines(groups: Sequence[Group]) -> list[str]:
    def line(group: Group) -> str:
        pairs = zip(group.keys[:5], group.labels, strict=False)
        if group.conflicts and len(set(group.labels)) == 1:
            return (
                f"{first_few(group.keys, group._size)}: their boxes, masks or further labels differ"
            )
        members = [key if label == -1 else f"{key} (label {label})" for key, label in pairs]
        return first_few(members, group._size)

    return _with_rest(map(line, groups[:_MOST_ROWS]), groups)


def _numbers(labels: Sequence[float]) -> str:
    return " ".join(map(str, labels[:100])) + (" ..." if len(labels) > 100 else "")


def _box_line(box: BoxRow, names: ClassNames | None) -> str:
    place = f"x {box.xmin:.3f} to {box.xmax:.3f}, y {box.ymin:.3f} to {box.ymax:.3f}"
    parts = [f"{class_title(box.label, names)}: {place}", "difficult" if box.difficult else None]
    return ", ".join(filter(None, [*parts, box.problem]))


def _list_lines(path: str, report: ListReport) -> Iterator[str]:
    yield f"{path}: list, {counted(report.count, 'image')}"
    labels = list(_histogram(report.labels, report._names))
    yield from section("labels", labels or [_LABEL_KINDS[report.label_kind]])
    repeated = (f"{r.path} (lines {first_few(r.lines)})" for r in report.repeated[:_MOST_ROWS])
    yield from section("repeated", _with_rest(repeated, report.repeated))
    if report.missing is not None:
        missing = (f"{m.path} (line {m.line})" for m in report.missing[:_MOST_ROWS])
        yield from section("missing", _with_rest(missing, report.missing) or ["none"])
    yield from _problems(report.problems)


def _mean_lines(path: str, report: MeanFileReport) -> Iterator[str]:
    is_picture = format_named(path) == "image"
    yield f"{path}: {'image, read as a mean' if is_picture else 'mean'}, {shape_text(report.shape)}"
    yield from _values(report)
    yield from _problems(report.problems)


def _record_lines(record: Detail) -> Iterator[str]:
    names = record._names
    label = None if record.labels or record.boxes is not None else record.label
    facts = {
        "key": record.key,
        "label": None if label is None else class_title(label, names),
        "labels": record.labels and _numbers(record.labels),
        "floats": record.floats and _numbers(record.floats),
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


def _histogram(
    labels: Mapping[int, int], names: ClassNames | None, unit: str = ""
) -> Iterator[str]:
    if not labels:
        return
    fewest, most = min(labels.values()), max(labels.values())
    each = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    yield f"{counted(len(labels), 'class', 'classes')} of {each}{unit}"
    shown = list(labels)
    if len(labels) > 2 * _MOST_ROWS:
        by_size = sorted(labels, key=lambda label: -labels[label])
        shown = by_size[:5] + by_size[-5:]
    titles = [names.names.get(label, "")[:_NAME_WIDTH] if names else "" for label in shown]
    number_width, name_width = max(len(str(label)) for label in shown), max(map(text_width, titles))
    for label, title in zip(shown, titles, strict=True):
        count = f"{labels[label]:,}".rjust(len(f"{most:,}"))
        bar = "#" * math.ceil(labels[label] * _BAR_WIDTH / most)
        name = f" {title}{' ' * (name_width - text_width(title))}" if name_width else ""
        yield f"{label:>{number_width}}{name}  {count} {bar}".rstrip()
    if len(shown) < len(labels):
        yield f"the largest and smallest of {min(labels)} to {max(labels)}; --json has all"


def _with_rest(first_rows: Iterable[str], everything: Sequence[object]) -> list[str]:
    rest = ["and more, which --json lists"] if len(everything) > _MOST_ROWS else []
    return [*first_rows, *rest]


def _problems(problems: list[str]) -> Iterator[str]:
    return section("problems", problems or ["none"])
