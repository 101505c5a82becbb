"""A forward pass as a list of calls, each of which reads some blobs and writes others."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from torch import Tensor, nn


class Call(NamedTuple):
    number: int  # of the layer in the net
    module: str
    bottoms: tuple[str, ...]
    tops: tuple[str, ...]
    flattens_from: int | None = None
    detached: tuple[int, ...] = ()  # the bottoms that get no gradient, by their places
    follows: str | None = None  # for a Scale, the BatchNorm before it that can do its work too
    is_joined: bool = False  # whether it also stands for the call of that BatchNorm

    def run(self, net: nn.Module, bottoms: list[Tensor]) -> tuple[Tensor, ...]:
        for place in self.detached:
            bottoms[place] = bottoms[place].detach()
        if self.flattens_from is not None:
            bottoms[0] = bottoms[0].flatten(self.flattens_from)
        module = getattr(net, self.module)
        if self.is_joined and self.follows:
            return (module(*bottoms, after=getattr(net, self.follows)),)
        tops = module(*bottoms)
        return tops if len(self.tops) > 1 else (tops,)


def needed_for(outputs: Collection[str], calls: Sequence[Call]) -> tuple[list[Call], set[str]]:
    """The calls that lead to these blobs, and the blobs that those calls start from."""
    needed, kept = set(outputs), []
    for call in reversed(calls):
        if needed.intersection(call.tops):
            needed.difference_update(call.tops)
            needed.update(call.bottoms)
            kept.append(call)
    return kept[::-1], needed


def count_readers(calls: Sequence[Call]) -> list[int]:
    """For each call, how often its first top is read before that blob is written again."""
    counts = [0] * len(calls)
    makers: dict[str, int] = {}
    for index, call in enumerate(calls):
        for blob in call.bottoms:
            if blob in makers:
                counts[makers[blob]] += 1
        for blob in call.tops:
            makers.pop(blob, None)
        makers[call.tops[0]] = index
    return counts


def join_batch_norms(outputs: Collection[str], calls: Sequence[Call]) -> list[Call]:
    """One call for a BatchNorm and its Scale, wherever nothing needs the value between them."""
    readers, joined = count_readers(calls), list(calls[:1])
    for index, call in enumerate(calls[1:]):
        before = calls[index]
        is_next = call.follows == before.module and call.bottoms == before.tops
        is_returned = before.tops[0] in outputs and call.tops != before.tops
        if is_next and readers[index] == 1 and not is_returned and not call.detached:
            joined[-1] = call._replace(
                bottoms=before.bottoms, detached=before.detached, is_joined=True
            )
        else:
            joined.append(call)
    return joined
