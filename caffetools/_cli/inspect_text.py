"""The report of inspect on a dataset, as lines for people."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from caffetools._analysis.contents import IGNORED, SeveralLabels
from caffetools._analysis.copies import Group
from caffetools._analysis.findings import size_text
from caffetools._analysis.summary import DatasetReport
from caffetools._base.wording import counted, first_few, shape_text, text_width
from caffetools._cli.console import section
from caffetools._formats.lists.class_names import ClassNames

MOST_ROWS = 20
_BAR_WIDTH = 30
_NAME_WIDTH = 30


def dataset_lines(path: str, report: DatasetReport) -> Iterator[str]:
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
    if report.annotated and report.kind == "database":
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
    yield from problem_lines(report.problems)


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
        yield from section("labels", histogram_lines(report.labels if with_more else counts, names))
    yield from section("labels", _number_lines(several))
    yield from section("floats", _number_lines(report.floats))
    if boxes := report.boxes:
        total = (
            f"{boxes.classes.total():,} in {counted(boxes.images, 'image')}; "
            f"{boxes.difficult:,} difficult; {counted(boxes.images_without, 'image')} without"
        )
        yield from section("boxes", [total, *histogram_lines(counts, names)])
    if report.mask_classes:
        ignored = counts.pop(IGNORED, 0)
        rows = list(histogram_lines(counts, names, " pixels"))
        if ignored:
            rows.append(f"and {ignored:,} pixels of {IGNORED}, for the loss's ignore_label")
        yield from section("masks", rows)


def _number_lines(lengths: Sequence[SeveralLabels]) -> Iterator[str]:
    for row in lengths[:5]:
        yield f"{row.length:,} a record ({row.count:,}), first {numbers_line(row.first)}"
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

    return with_rest(map(line, groups[:MOST_ROWS]), groups)


def numbers_line(labels: Sequence[float]) -> str:
    return " ".join(map(str, labels[:100])) + (" ..." if len(labels) > 100 else "")


def histogram_lines(
    labels: Mapping[int, int], names: ClassNames | None, unit: str = ""
) -> Iterator[str]:
    if not labels:
        return
    fewest, most = min(labels.values()), max(labels.values())
    each = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    yield f"{counted(len(labels), 'class', 'classes')} of {each}{unit}"
    shown = list(labels)
    if len(labels) > 2 * MOST_ROWS:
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


def with_rest(first_rows: Iterable[str], everything: Sequence[object]) -> list[str]:
    rest = ["and more, which --json lists"] if len(everything) > MOST_ROWS else []
    return [*first_rows, *rest]


def problem_lines(problems: list[str]) -> Iterator[str]:
    return section("problems", problems or ["none"])
