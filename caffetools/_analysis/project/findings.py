"""What the check of a project has found so far, and the places that it speaks of."""

import dataclasses
import difflib
from collections.abc import Iterable

from caffetools import proto
from caffetools._analysis.problems import Problem


@dataclasses.dataclass
class Findings:
    """Training and test often share a layer, so each kind of finding counts once for a place."""

    needs_fork: bool = False  # whether a net has a layer or an option that Caffe itself lacks
    failures: dict[tuple[str, str], Problem] = dataclasses.field(default_factory=dict)
    problems: dict[tuple[str, str], Problem] = dataclasses.field(default_factory=dict)
    limits: dict[str, None] = dataclasses.field(default_factory=dict)

    def fail(self, name: str, place: str, text: str) -> None:
        """Caffe would abort, or read outside its arrays."""
        self.failures.setdefault((name, place), Problem(name, f"{place}: {text}", place))

    def fail_unless_forked(self, name: str, place: str, text: str) -> None:
        """Caffe would abort, but the fork that the project needs anyway may not."""
        if self.needs_fork:
            self.limit(f"{place}: {text} The project's fork of Caffe may accept it.")
        else:
            self.fail(name, place, text)

    def note(self, name: str, place: str, text: str) -> None:
        """Caffe would run, but not as it was meant to."""
        self.problems.setdefault((name, place), Problem(name, f"{place}: {text}", place))

    def limit(self, sentence: str) -> None:
        """Something that could not be checked."""
        self.limits[sentence] = None

    def add(self, other: "Findings") -> None:
        for key, failure in other.failures.items():
            self.failures.setdefault(key, failure)
        for key, problem in other.problems.items():
            self.problems.setdefault(key, problem)
        self.limits.update(other.limits)


def place_of(file: str, layer: proto.LayerParameter) -> str:
    """The layers of two phases often have one name, so those are told apart by their rules."""
    phases = [proto.Phase.Name(rule.phase) for rule in layer.include if rule.HasField("phase")]
    stages = [stage for rule in layer.include for stage in rule.stage]
    rules = f" ({', '.join(phases + stages)})" if phases or stages else ""
    return f"{file}: layer '{layer.name}'{rules}"


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name that a slip of the keyboard would explain, in any case."""
    by_lower_case = {other.lower(): other for other in known}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.8)
    return by_lower_case[matches[0]] if matches else None


def spelling_hint(name: str, known: Iterable[str]) -> str:
    """A sentence to append to another, or nothing."""
    match = closest(name, known)
    return f" Did you mean '{match}'?" if match else ""
