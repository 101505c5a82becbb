"""Which records must share a part: with each other, and with those that an earlier run placed."""

from typing import NamedTuple

import numpy as np

from caffetools._analysis.groups import identical_groups, join_groups
from caffetools._base.types import Array
from caffetools._jobs.split.dealing import LEFT_OUT, UNPLACED

_SEVERAL = LEFT_OUT  # as the part of what is tied to more than one


class Ties(NamedTuple):
    placed: Array  # each record's part, UNPLACED, or LEFT_OUT if it would join two parts
    groups: Array  # a number that an unplaced record shares with those that must go with it


def ties_of(records: Array, images: Array) -> Ties:
    """`records` are IDENTITY rows, of which those from earlier runs have a part.

    `images` is their grouping by pixels.
    """
    parts = records["part"]
    groups = identical_groups(records["group"]) if records["group"].any() else images
    new = np.flatnonzero(parts == UNPLACED)
    claims = np.full(len(new), UNPLACED, parts.dtype)
    if len(new) < len(records):
        for grouping in (images, groups):
            claims = _both(claims, _part_of_each(grouping, parts)[new])
        # An edited image keeps its path. A path that is in several parts tells nothing.
        by_path = _part_of_each(identical_groups(records["path"]), parts)[new]
        by_path[(by_path == _SEVERAL) | (records["path"][new] == 0)] = UNPLACED
        claims = _both(claims, by_path)

    placed, together = parts.copy(), np.arange(len(records))
    placed[new[claims == _SEVERAL]] = LEFT_OUT
    new, claims = new[claims != _SEVERAL], claims[claims != _SEVERAL]
    by_image, by_group = identical_groups(images[new]), identical_groups(groups[new])
    joined = join_groups(by_image.copy(), np.stack([np.arange(len(new)), by_group]))
    settled = _part_of_each(joined, claims)
    torn = np.flatnonzero(settled == _SEVERAL)
    if len(torn):
        settled[torn], firsts = _one_by_one(by_image[torn], by_group[torn], claims[torn])
        joined[torn] = torn[firsts]
    placed[new], together[new] = settled, new[joined]
    return Ties(placed, together)


def _part_of_each(grouping: Array, parts: Array) -> Array:
    """For each record, the part that the placed members of its group are in."""
    is_placed = parts >= 0
    lowest = np.full(len(parts), np.iinfo(parts.dtype).max, parts.dtype)
    highest = np.full(len(parts), UNPLACED, parts.dtype)
    np.minimum.at(lowest, grouping[is_placed], parts[is_placed])
    np.maximum.at(highest, grouping[is_placed], parts[is_placed])
    highest[lowest < highest] = _SEVERAL
    found: Array = highest[grouping]
    return found


def _both(first: Array, second: Array) -> Array:
    agreed = np.where((first == second) | (second == UNPLACED), first, _SEVERAL)
    return np.where(first == UNPLACED, second, agreed).astype(first.dtype)


def _one_by_one(images: Array, groups: Array, claims: Array) -> tuple[list[int], list[int]]:
    """Among new records that together tie two parts, leave out only those that close the tie.

    Returns each record's part, and the first record that it goes with.
    """
    leaders: dict[tuple[str, int], tuple[str, int]] = {}
    parts: dict[tuple[str, int], int] = {}

    def leader(node: tuple[str, int]) -> tuple[str, int]:
        while node in leaders:
            above = leaders[node]
            leaders[node] = leaders.get(above, above)  # which shortens the way for the next
            node = above
        return node

    nodes: list[tuple[str, int] | None] = []
    for image, group, claim in zip(images.tolist(), groups.tolist(), claims.tolist(), strict=True):
        ours, theirs = leader(("image", image)), leader(("group", group))
        wanted = {claim, parts.get(ours, UNPLACED), parts.get(theirs, UNPLACED)} - {UNPLACED}
        if len(wanted) > 1:
            nodes.append(None)
            continue
        if ours != theirs:
            leaders[ours] = theirs
        parts[theirs] = min(wanted, default=UNPLACED)
        nodes.append(theirs)

    settled, firsts = [], []
    first_of: dict[tuple[str, int], int] = {}
    for row, node in enumerate(nodes):
        settled.append(LEFT_OUT if node is None else parts[leader(node)])
        firsts.append(row if node is None else first_of.setdefault(leader(node), row))
    return settled, firsts
