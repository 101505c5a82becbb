"""Tables of `old new` lines, as --relabel and --mask_map take them."""

import re
from collections.abc import Iterable

from caffetools._base.types import StrPath
from caffetools._formats.relabelled import Relabelling
from caffetools.errors import FormatError
from caffetools.io._text_files import display_name, read_lines

_CLASS = r"""["']?([-+]?[0-9]{1,10})(?:\.0+)?["']?"""
_GAP = r"(?:\s*(?:[,;:=|]|[-=]>)\s*|\s+)"
_LINE = re.compile(rf"""{_CLASS}{_GAP}(?:{_CLASS}|["']?[-\u2013\u2014]["']?)[\s,;]*""")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's #REF!
_DIGIT = re.compile(r"\d")
_NEW_FIRST = re.compile(r"(?i)\W*(new|to|target)(?![a-z])")


def read_relabelling(path: StrPath, encoding: str | None) -> Relabelling:
    return parse_relabelling(read_lines(path, encoding), display_name(path))


def is_rule(line: str) -> bool:
    return bool(_LINE.fullmatch(_bare(line)))


def _bare(line: str) -> str:
    return _COMMENT.sub("", line).strip(",; \t\r\n")


def parse_relabelling(text: Iterable[str], name: str) -> Relabelling:
    lines = list(map(_bare, text))
    rules = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    # A spreadsheet's heading, as in `old,new`. Names on every line are an error.
    if len(rules) > 1 and not _DIGIT.search(rules[0][1]) and _DIGIT.search(rules[1][1]):
        heading = rules.pop(0)[1]
        if _NEW_FIRST.match(heading):
            raise FormatError(f"{name}: the old class comes first, and then the new one.")
    table: dict[int, int | None] = {}
    for number, line in rules:
        old, new = _rule(f"{name}:{number}", line)
        if table.setdefault(old, new) != new:
            raise FormatError(f"{name}:{number}: an earlier line gives class {old} another fate.")
    if not table:
        raise FormatError(f"{name} has no line `old new`, so it would change nothing.")
    return Relabelling(table)


def _rule(where: str, line: str) -> tuple[int, int | None]:
    match = _LINE.fullmatch(line)
    if not match or any(abs(int(number)) >= 2**31 for number in match.groups("0")):
        raise FormatError(
            f"{where}: a line is `old new`, two class numbers, or `old -` to drop a class, "
            f"but this is '{line[:60]}'."
        )
    return int(match[1]), int(match[2]) if match[2] else None
