"""Which members of a tar make a sample, and the fields that a sample has."""

import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from caffetools.errors import FormatError
from caffetools.io._archives.tar import Read
from caffetools.io._file_kinds import IMAGE_EXTENSIONS

NAMES_MEMBER = b"__classes__"  # WebDataset's readers pass over a name of this form
_IMAGES = frozenset(extension.encode() for extension in IMAGE_EXTENSIONS)
_LABEL_EXTENSIONS = (b"cls", b"json", b"txt")  # the likeliest first
_MOST_MEMBERS = 512  # that are held while it is open where a sample ends
_MOST_DOTS = 32
_MAX_JSON_BYTES = 16 << 20


class TarMember(NamedTuple):
    path: bytes
    offset: int
    size: int


class TarSample(NamedTuple):
    name: bytes
    members: dict[bytes, TarMember]  # by field, which is the rest of a member's name
    repeats_a_field: bool

    def image_field(self) -> bytes | None:
        return _image_among(*self.members)


@functools.lru_cache(256)
def _image_among(*fields: bytes) -> bytes | None:
    best = max(fields, key=_rank)
    return best if any(_rank(best)) else None


@functools.lru_cache(256)
def _rank(field: bytes) -> tuple[bool, ...]:
    """Which member is the image: `jpg` before `input.jpg`, then `seg.png`, then `npy`."""
    start, _, last = field.rpartition(b".")
    is_image = last in _IMAGES
    return is_image, is_image and not start, is_image and start == b"input", last == b"npy"


def samples_of(members: Iterable[TarMember]) -> Iterator[TarSample]:
    """A name ends at the first dot in its last part, unless that would join several samples."""
    for name, run in itertools.groupby(members, _up_to_first_dot):
        if name:
            yield from _samples_in_run(name, run)


def _samples_in_run(name: bytes, run: Iterator[TarMember]) -> Iterator[TarSample]:
    """A run may be all of `cat.0.jpg` to `cat.99999.jpg`, so it is looked at in parts."""
    held = list(itertools.islice(run, _MOST_MEMBERS))
    while more := list(itertools.islice(run, _MOST_MEMBERS)):
        found = _split_dotted(name, held)
        yield from itertools.starmap(_sample, found[:-2])
        held = [member for _, members in found[-2:] for member in members] + more
        if len(held) > 16 * _MOST_MEMBERS:  # of one sample, whose further files are not read
            del held[_MOST_MEMBERS:-_MOST_MEMBERS]
    sample = _sample(name, held)
    has_dotted_field = b"." in b"".join(sample.members)
    if has_dotted_field:
        yield from itertools.starmap(_sample, _split_dotted(name, held))
    else:
        yield sample


def _up_to_first_dot(member: TarMember) -> bytes | None:
    """A member's path without extensions. None if it is hidden or has none, so is in no sample."""
    start = member.path.rfind(b"/") + 1
    dot = member.path.find(b".", start)
    return member.path[:dot] if dot > start else None


def _sample(name: bytes, members: Sequence[TarMember]) -> TarSample:
    by_field = {member.path[len(name) + 1 :].lower(): member for member in members}
    return TarSample(name, by_field, len(by_field) < len(members))


def _split_dotted(name: bytes, members: Sequence[TarMember]) -> list[tuple[bytes, list[TarMember]]]:
    """`cat.0.jpg` is of the sample `cat.0` if that has its own label, but `a.seg.png` is of `a`."""
    images = [member for member in members if any(_rank(_extension(member)))]
    image_starts = {start for image in images for start in _starts(name, image)}
    names = set()
    for extension in _LABEL_EXTENSIONS:
        for label in (member for member in members if _extension(member) == extension):
            names.add(next((s for s in _starts(name, label) if s in image_starts), name))
        if names:
            break
    else:  # with no label to go by, numbers are no fields
        stems = {_starts(name, image)[0] for image in images}
        names = stems if all(re.search(rb"\d", stem[len(name) :]) for stem in stems) else {name}

    def name_of(member: TarMember) -> bytes:
        starts = _starts(name, member)
        return next((start for start in starts if start in names), starts[0] if names else name)

    return [(own, list(run)) for own, run in itertools.groupby(members, name_of)]


def _extension(member: TarMember) -> bytes:
    return member.path.rpartition(b".")[2].lower()


def _starts(name: bytes, member: TarMember) -> list[bytes]:
    """What its sample could be called, the longest first."""
    starts: list[bytes] = []
    rest = member.path
    while len(rest) > len(name) and len(starts) < _MOST_DOTS:
        rest = rest.rpartition(b".")[0]
        starts.append(rest)
    return starts


def json_fields(read: Read, member: TarMember) -> dict[str, Any]:
    """The values that could be labels. Those of an inner object are named as `outer.inner`."""
    try:
        content = json.loads(read(member.offset, min(member.size, _MAX_JSON_BYTES)))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"its json file does not parse ({error!s:.80})") from None
    fields = dict(content) if isinstance(content, dict) else {"json": content}
    for outer, value in list(fields.items()):
        if isinstance(value, dict):
            fields |= {f"{outer}.{inner}": own for inner, own in value.items()}
    return {field: value for field, value in fields.items() if _may_be_label(value)}


def _may_be_label(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(part, int | float) for part in value)
    return isinstance(value, int | float | str)
