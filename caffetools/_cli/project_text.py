"""The report on a solver, a net or a caffemodel as lines for people."""

from collections import Counter
from collections.abc import Iterator, Sequence

from caffetools._analysis.project.report import DataRow, LayerRow, NetReport, ProjectReport
from caffetools._base.wording import counted, first_few, shape_text, text_width
from caffetools._cli.console import section
from caffetools._cli.inspect_text import problem_lines

_TEXT_COLUMNS = 3  # the others hold numbers, and stand to the right


def project_lines(path: str, report: ProjectReport) -> Iterator[str]:
    if report.kind == "solver":
        yield f"{path}: a solver of {counted(len(report.nets), 'net')}"
    for net in report.nets:
        yield from _net_lines(net, report.nets[0])
    yield from section("unchecked", report.limits)
    yield from problem_lines(report.problems)
    if report.kind != "caffemodel":
        yield from section("failures", [str(len(report.failures) or "none")])


def _net_lines(net: NetReport, first: NetReport) -> Iterator[str]:
    name = f" of {net.name}" if net.name else ""
    subject = f"the {net.phase.upper()} net{name}" if net.phase else f"the weights{name}"
    yield f"{net.file}: {subject}, {counted(len(net.layers), 'layer')}"
    known = [] if net is first else [_without_batch(row) for row in first.layers]
    sources = {row.layer for row in net.data}
    rows = [row for row in net.layers if _without_batch(row) not in known or row.name in sources]
    if rows:
        yield from _table(rows, net)
    if len(rows) < len(net.layers):
        yield f"  and {counted(len(net.layers) - len(rows), 'layer')} as above"
    yield from section("total", [_totals(net)])
    yield from section("data", map(_data_line, net.data))
    yield from section("weights", _weight_lines(net))
    by_cause: dict[str, list[str]] = {}
    for layer, cause in net.cannot_run.items():
        by_cause.setdefault(cause, []).append(layer)
    lines = (f"{first_few(layers)}: {cause}" for cause, layers in by_cause.items())
    yield from section("not run", (f"caffetools cannot run {line}" for line in lines))


def _without_batch(row: LayerRow) -> tuple[object, ...]:
    shapes = [shape and shape[1:] for shape in row.shapes]
    return row.name, row.type, shapes, row.weight_shapes, row.weights


def _table(rows: Sequence[LayerRow], net: NetReport) -> Iterator[str]:
    has_blobs = any(row.shapes for row in net.layers)
    if has_blobs:
        table = [["layer", "type", "shape", "parameters", "multiply-adds"]]
    else:
        table = [["layer", "type", "weights", "parameters", ""]]
    for row in rows:
        shapes = row.shapes if has_blobs else row.weight_shapes or []
        texts = ["?" if shape is None else shape_text(shape) or "1" for shape in shapes]
        figures = [
            f"{number:,}" if number else "" for number in (row.parameters, row.multiply_adds)
        ]
        table.append([row.name, row.type, first_few(texts[:2], len(texts)), *figures])
    widths = [max(map(text_width, column)) for column in zip(*table, strict=True)]
    statuses = ["", *(row.weights or "" for row in rows)]
    for cells, status in zip(table, statuses, strict=True):
        padded = []
        for column, (cell, width) in enumerate(zip(cells, widths, strict=True)):
            padding = " " * (width - text_width(cell))
            padded.append(cell + padding if column < _TEXT_COLUMNS else padding + cell)
        yield "  ".join(["", *padded, status]).rstrip()


def _totals(net: NetReport) -> str:
    text = counted(net.parameters, "parameter")
    if any(row.shapes for row in net.layers):
        text += f", {counted(net.multiply_adds, 'multiply-add')} an image"
    if unknown := sum(row.parameters is None for row in net.layers):
        text += f", without {counted(unknown, 'layer')} of unknown shape"
    return text


def _data_line(row: DataRow) -> str:
    records = "not read" if row.count is None else counted(row.count, "record")
    mean = f", less the mean {row.mean_file}" if row.mean_file else ""
    return f"{row.source}: {records}, in batches of {row.batch_size:,}{mean}"


def _weight_lines(net: NetReport) -> Iterator[str]:
    counts = Counter(row.weights for row in net.layers if row.weights)
    if counts:
        yield f"loaded: {counts['loaded']} of {counted(counts.total(), 'layer')}"
    titles = {"filler": "left at their fillers", "other shape": "of another shape"}
    for status, title in titles.items():
        if names := [row.name for row in net.layers if row.weights == status]:
            yield f"{title}: {first_few(names)}"
    if net.unused_weights:
        yield f"only in the caffemodel: {first_few(net.unused_weights)}"
