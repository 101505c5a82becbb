"""Building a net layer by layer as Caffe does, with shapes in place of arrays.

After a layer that fails or is not known, the shapes that follow from it are unknown. The wiring,
and the shapes of other branches, are still checked.
"""

import copy
import dataclasses
from collections.abc import Mapping

from caffetools import proto
from caffetools._analysis.project import layer_rules
from caffetools._analysis.project.definitions import (
    CAFFES_TYPES,
    LOSS_TYPES,
    misspelled_type,
)
from caffetools._analysis.project.feed import Feed
from caffetools._analysis.project.findings import Findings, closest, place_of, spelling_hint
from caffetools._analysis.project.shapes import Outcome, shape_rule, work_out
from caffetools._analysis.project.solver import Phase
from caffetools._base.wording import first_few, shape_text
from caffetools._nets.deploy import JUDGES
from caffetools._nets.graph import Dims, Graph, Tensor, Unsupported, check_size
from caffetools._nets.layers.windows import is_darknets_pooling, pooling_as_in_darknet
from caffetools._nets.translate import translation_of
from caffetools._nets.weights import Weights
from caffetools.errors import FormatError


@dataclasses.dataclass
class BuiltLayer:
    layer: proto.LayerParameter
    place: str
    feed: Feed | None
    bottoms: list[Dims | None]  # None where it is not known
    tops: list[Dims | None]
    weights: list[Dims] | None = None
    multiply_adds: int | None = None  # for the whole batch
    cannot_run: str | None = None  # why caffetools could not compute it


@dataclasses.dataclass
class BuiltNet:
    phase: Phase
    layers: list[BuiltLayer]
    findings: Findings

    @property
    def feeds(self) -> list[Feed]:
        return [built.feed for built in self.layers if built.feed]


def build(phase: Phase, feeds: Mapping[int, Feed], weights: Weights, needs_fork: bool) -> BuiltNet:
    """`feeds` are by the number of their layer. `weights` tell the forks' BN layers apart."""
    net = _Builder(phase, feeds, weights, Findings(needs_fork), as_in_darknet=False).run()
    if needs_fork and net.findings.failures and any(map(is_darknets_pooling, phase.layers)):
        other = _Builder(phase, feeds, weights, Findings(needs_fork), as_in_darknet=True).run()
        return other if len(other.findings.failures) < len(net.findings.failures) else net
    return net


class _Builder:
    def __init__(
        self,
        phase: Phase,
        feeds: Mapping[int, Feed],
        weights: Weights,
        findings: Findings,
        as_in_darknet: bool,
    ) -> None:
        self._phase, self._layers, self._feeds = phase, phase.layers, feeds
        self._weights, self._findings, self._as_in_darknet = weights, findings, as_in_darknet
        self._graph = Graph("", batch=1, plain=True)  # its blobs are those of known shape
        self._made: dict[str, str] = {}  # the layer that first made each blob
        self._readers: dict[str, list[str]] = {}  # of each blob, since it was last written
        self._unchecked: dict[str, list[str]] = {}  # the names of layers, by what is unknown

    def run(self) -> BuiltNet:
        layers = [self._add(number, layer) for number, layer in enumerate(self._layers)]
        for cause, names in self._unchecked.items():
            quoted = first_few([f"'{name}'" for name in names])
            self._findings.limit(
                f"{self._phase.definition.file}: {cause}, so {quoted} and the shapes that follow "
                "are not checked."
            )
        return BuiltNet(self._phase, layers, self._findings)

    def _add(self, number: int, layer: proto.LayerParameter) -> BuiltLayer:
        blobs, place = self._graph.blobs, place_of(self._phase.definition.file, layer)
        bottoms = [blobs[name].shape if name in blobs else None for name in layer.bottom]
        built = BuiltLayer(layer, place, self._feeds.get(number), bottoms, [])
        self._check_wiring(layer, place)
        layer_rules.check_settings(layer, place, self._findings)
        tops = self._fed_tops(built) if built.feed else self._computed_tops(built)
        for name in layer.top:
            self._made.setdefault(name, layer.name)
            self._readers.pop(name, None)
            blobs.pop(name, None)
        blobs.update(tops)
        built.tops = [tops[name].shape if name in tops else None for name in layer.top]
        return built

    def _check_wiring(self, layer: proto.LayerParameter, place: str) -> None:
        for bottom in layer.bottom:
            self._readers.setdefault(bottom, []).append(layer.name)
            if bottom not in self._made:
                text = f"no earlier layer makes its bottom '{bottom}'. {self._hint(bottom)}"
                self._findings.fail("unknown_bottom", place, text)
                self._made[bottom] = layer.name  # so that its other readers do not repeat this
        for index, top in enumerate(layer.top):
            if layer.bottom[index : index + 1] == [top]:
                self._check_in_place(top, place)
            elif top in self._made or top in layer.top[:index]:
                maker = self._made.get(top, layer.name)
                text = (
                    f"the layer '{maker}' already makes its top '{top}'. Rename one, or keep them "
                    "apart with `include { phase: ... }`."
                )
                self._findings.fail("repeated_top", place, text)

    def _check_in_place(self, blob: str, place: str) -> None:
        """Caffe renames the bottoms of a blob's several readers, but not an in-place top."""
        if len(self._readers[blob]) > 1:
            text = (
                f"it cannot work in place on '{blob}', which the layer '{self._readers[blob][0]}' "
                "reads too. Give its top a name of its own."
            )
            self._findings.fail("repeated_top", place, text)

    def _hint(self, bottom: str) -> str:
        phase = proto.Phase.Name(self._phase.state.phase)
        if later := [layer for layer in self._layers if bottom in _new_tops(layer)]:
            return f"Move the layer '{later[0].name}', which makes it, further up."
        for layer in self._phase.definition.net.layer:
            if bottom in _new_tops(layer):
                return f"Only a layer '{layer.name}' whose rules exclude this {phase} net does."
        return spelling_hint(bottom, self._made).strip() or "Name the top of an earlier layer."

    def _fed_tops(self, built: BuiltLayer) -> dict[str, Tensor]:
        assert built.feed is not None
        layer, shapes = built.layer, built.feed.shapes
        built.weights, built.multiply_adds = [], 0
        if layer.bottom:
            self._findings.fail("bottoms", built.place, "a data layer takes no bottom. Remove it.")
        if layer.type not in CAFFES_TYPES:
            self._findings.limit(f"{built.place}: what the type {layer.type} does is not checked.")
        if any(0 in shape for shape in shapes.values()) and layer.type == "Input":
            self._leave_unchecked(layer, "a size of 0 waits for a script to set it")
            return {}
        try:
            for shape in shapes.values():
                check_size(shape)
        except FormatError as error:
            self._findings.fail("shapes", built.place, f"{error}. Change its sizes.")
            return {}
        return {name: Tensor(name, shape) for name, shape in shapes.items()}

    def _computed_tops(self, built: BuiltLayer) -> dict[str, Tensor]:
        layer, findings = built.layer, self._findings
        if not self._is_known(built) or None in built.bottoms:
            return {}
        bottoms = [shape for shape in built.bottoms if shape is not None]
        try:
            outcome = self._work_out(layer)
        except Unsupported as error:
            built.cannot_run = str(error)
            self._leave_unchecked(layer, f"in caffetools, {error}")
            return {}
        except FormatError as error:
            given = ", ".join(
                f"'{name}' is {shape_text(shape) or 'one number'}"
                for name, shape in zip(layer.bottom[:5], bottoms, strict=False)
            )
            context = f" ({given})" if given else ""
            text = f"{error}{context}. Change its settings, or the shapes that reach it."
            report = findings.fail if layer.type in CAFFES_TYPES else findings.fail_unless_forked
            report("shapes", built.place, text)
            return {}
        built.weights, built.multiply_adds = outcome.weights, outcome.multiply_adds
        tops = [top.shape for top in outcome.tops]
        layer_rules.check_outcome(layer, built.place, bottoms, tops, outcome.weights, findings)
        return dict(zip(layer.top, outcome.tops, strict=False))

    def _is_known(self, built: BuiltLayer) -> bool:
        """Whether the layer's shapes can be worked out. This also notes what we cannot run."""
        layer = built.layer
        if not translation_of(layer) and layer.type not in JUDGES:
            built.cannot_run = f"the type {layer.type} is not supported"
        meant = misspelled_type(layer)
        if not layer.type or (meant and not self._findings.needs_fork):
            remedy = f"Write '{meant}'." if meant else "Give it one."
            text = f"Caffe has no type '{layer.type}'. {remedy}"
            self._findings.fail("unknown_type", built.place, text)
            return False
        if not shape_rule(layer):
            close = None if layer.type in CAFFES_TYPES else closest(layer.type, CAFFES_TYPES)
            is_slip = close and not self._has_other_fork_parts(layer)
            question = f" (is {close} meant?)" if is_slip else ""
            self._leave_unchecked(layer, f"the type {layer.type} is not known{question}")
            return False
        if options := self._phase.definition.unknown_options(layer):
            built.cannot_run = f"the option {options[0]} is not supported"
            self._leave_unchecked(layer, f"the option {options[0]} is not known")
            return False
        return True

    def _has_other_fork_parts(self, layer: proto.LayerParameter) -> bool:
        return any(other.type not in (layer.type, *CAFFES_TYPES) for other in self._layers)

    def _work_out(self, layer: proto.LayerParameter) -> Outcome:
        if not layer.bottom and layer.type != "ContinuationIndicator":
            raise FormatError("it has no bottom")
        if not layer.top and layer.type in LOSS_TYPES:  # Caffe adds a nameless one
            layer = copy.deepcopy(layer)
            layer.top.append("")
        if not layer.top and layer.type not in ("Silence", "HDF5Output"):
            raise FormatError("it has no top")
        is_darknets = self._as_in_darknet and layer.type == "Pooling"
        rule = pooling_as_in_darknet if is_darknets else shape_rule(layer)
        assert rule is not None
        outcome = work_out(rule, self._graph, layer, self._layers, self._weights)
        if len(outcome.tops) != len(layer.top):
            raise FormatError(f"it lists {len(layer.top)} tops, but makes {len(outcome.tops)}")
        return outcome

    def _leave_unchecked(self, layer: proto.LayerParameter, cause: str) -> None:
        self._unchecked.setdefault(cause, []).append(layer.name)


def _new_tops(layer: proto.LayerParameter) -> set[str]:
    return set(layer.top) - set(layer.bottom)
