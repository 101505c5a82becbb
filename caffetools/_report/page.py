"""The report on a dataset as one HTML page: the verdict, an overview, each finding, and samples."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

from caffetools._analysis.examined import Examined
from caffetools._analysis.problems import PROBLEMS, Problem
from caffetools._analysis.summary import DatasetReport
from caffetools._base.wording import counted
from caffetools._report import markup
from caffetools._report.commands import Invocation
from caffetools._report.galleries import Gallery, galleries_of
from caffetools._report.markup import Budget, command_block, note, section, tag, text
from caffetools._report.next_steps import NextSteps
from caffetools._report.panels import overview
from caffetools._report.samples import samples

_PICTURES_BYTES = 8_500_000
_FINDINGS_BYTES = 5_000_000  # of those
_DETAILED_SIDE, _PLAIN_SIDE = 720, 256
_TOPICS = {  # the problems that share a section. Any other has its name as its topic.
    "copies": ("duplicates", "conflicting_labels", "look_alikes", "conflicting_look_alikes"),
    "bad_records": ("not_datums", "bad_images", "unsupported_encoding"),
    "channels": ("gray_among_colour", "mixed_channels"),
    "numbering": ("labels_not_from_zero", "skipped_labels"),
}
_TITLES = {"numbering": "The numbers of the labels", "strict": "--strict", **PROBLEMS}


@dataclasses.dataclass
class _Section:
    topic: str
    subject: str
    anchor: str
    findings: list[Problem] = dataclasses.field(default_factory=list)
    gallery: Gallery | None = None


def page_of(found: Examined, invocation: Invocation) -> str:
    report, sections = found.report, _sections(found)
    steps = NextSteps(found, invocation)
    galleries = sum(part.gallery is not None for part in sections)
    findings = [
        _finding(part, report, steps, _FINDINGS_BYTES // max(galleries, 1)) for part in sections
    ]
    left = _PICTURES_BYTES - sum(len(finding.encode()) for finding in findings)
    body = [
        _verdict(report, sections),
        *overview(found),
        *findings,
        section("Samples", samples(found, Budget(left)), "wide"),
    ]
    footer = f" · fingerprint {tag('code', report.fingerprint)}" if report.fingerprint else ""
    return markup.document(found.source.name, "inspect", body, footer)


def _sections(found: Examined) -> list[_Section]:
    """Failures come first, then problems, then what is only worth a look."""
    topics = {name: topic for topic, names in _TOPICS.items() for name in names}
    sections: dict[tuple[str, str], _Section] = {}

    def section_of(topic: str, subject: str) -> _Section:
        new = _Section(topic, subject, f"finding-{len(sections) + 1}")
        return sections.setdefault((topic, subject), new)

    for finding in (*found.report._failures, *found.report._problems):
        section_of(topics.get(finding.name, finding.name), finding.subject).findings.append(finding)
    for gallery in galleries_of(found):
        section_of(gallery.topic, gallery.subject).gallery = gallery
    return list(sections.values())


def _verdict(report: DatasetReport, sections: Iterable[_Section]) -> str:
    anchors = {finding: part.anchor for part in sections for finding in part.findings}

    def item(finding: Problem, kind: str) -> str:
        return tag("li", tag("a", text(finding.sentence), href=f"#{anchors[finding]}"), kind)

    items = [item(failure, "failure") for failure in report._failures]
    items += [item(problem, "") for problem in report._problems]
    parts = [tag("ul", items), note(" ".join(_scope(report)))]
    if report.failures:
        return markup.verdict("Failed", "failed", parts)
    if report.problems:
        return markup.verdict(
            f"{counted(len(report.problems), 'problem')} found", "doubtful", parts
        )
    return markup.verdict("No problems found", "sound", parts)


def _scope(report: DatasetReport) -> Iterator[str]:
    records = f"The first {report.count:,} records were" if report.limit else "Every record was"
    copies = "identical images (not for look-alikes)" if report.similar is None else "look-alikes"
    yield f"{records} decoded, and searched for {copies}."
    if report.too_plain:
        yield f"Too flat or too small for that, and compared exactly: {report.too_plain:,}."
    for path, both in report.shared.items():
        if not both:
            yield f"No image is in {path} too."
    if report.failures or report.problems:
        yield "Each line leads to its next step. Run those in the folder where inspect ran."


def _finding(part: _Section, report: DatasetReport, steps: NextSteps, size: int) -> str:
    parts = [_sentence(finding, report) for finding in part.findings]
    parts.append(command_block(*steps.for_topic(part.topic, part.subject)))
    title = _TITLES.get(part.topic, "A check that failed")
    if gallery := part.gallery:
        title = f"{gallery.title} ({gallery.total:,})"
        cards = _cards(gallery, Budget(size))
        parts.append(tag("div", cards, "cards"))
        if left_out := gallery.total - len(cards):
            sentence = f"Left out: {left_out:,} more. This lists them:"
            parts.append(command_block(sentence, [steps.listing(part.topic)]))
    return section(title, parts, "finding wide", part.anchor)


def _sentence(finding: Problem, report: DatasetReport) -> str:
    """A problem has the name that --allow takes. A failed check cannot be allowed."""
    name = tag("code", finding.name, "kind") if finding in report._problems else ""
    return tag("p", [text(finding.sentence), " ", name])


def _cards(gallery: Gallery, budget: Budget) -> list[str]:
    """The first pictures bear enlarging. The rest are smaller, so that more of them fit."""
    cards = itertools.islice(gallery.cards, gallery.most)
    return budget.first(c(_PLAIN_SIDE if budget.is_half_spent else _DETAILED_SIDE) for c in cards)
