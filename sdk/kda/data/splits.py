"""Groups that must stay together, and a seeded, stratified split of them."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate

from kda import fingerprints
from kda.data.sets import Split

SHARES: Mapping[Split, int] = {"train": 70, "val": 15, "test": 15}
CARVED_SHARES: Mapping[Split, int] = {"train": 85, "val": 15}

# Changing this moves test images into training for every model that users have adapted.
_SEED = b"kda-split-1"


def sharing(labels: Iterable[Hashable | None]) -> list[list[int]]:
    """The positions of each distinct label, in order of first appearance. None is no label."""
    positions = defaultdict(list)
    for position, label in enumerate(labels):
        if label is not None:
            positions[label].append(position)
    return list(positions.values())


def join(count: int, links: Iterable[Sequence[int]]) -> list[list[int]]:
    """Partition `range(count)` so that the members of each link end in one group."""
    parent = list(range(count))

    def root(item: int) -> int:
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    for first, *others in links:
        for other in others:
            parent[root(other)] = root(first)
    return sharing(map(root, range(count)))


def merged(groups: Sequence[str], images: Sequence[bytes]) -> dict[str, str]:
    """Rename groups so that those that share an image, by its fingerprint, have one name."""
    parts = join(len(groups), [*sharing(groups), *fingerprints.copies(images)])
    return {groups[at]: groups[part[0]] for part in parts for at in part}


def swamps(size: int, count: int) -> bool:
    """Whether `size` of `count` images is too many to be one patient's, or copies of one film."""
    return size > max(20, count / 3)


def draw(
    groups: Sequence[Sequence[int]],
    grades: Sequence[int],
    names: Sequence[str],
    shares: Mapping[Split, int],
) -> dict[int, Split]:
    """Give each member of `groups` a split, so that every grade is divided near to `shares`.

    Members index `grades` and `names`. Groups are lined up by their highest grade and a hash of
    their first name, and each line is cut. So the order of the input does not matter, and one
    more image moves only the groups next to a cut. No split is left empty while there are at
    least as many groups as splits.
    """
    too_large = sum(map(len, groups)) * min(shares.values()) / 100

    def place(group: Sequence[int]) -> tuple[bool, bytes]:
        name = min(names[member] for member in group).encode(errors="replace")
        return len(group) <= too_large, hashlib.sha256(_SEED + name).digest()

    lines = defaultdict(list)
    for group in sorted(groups, key=place):
        lines[max(grades[member] for member in group)].append(group)
    dealt: dict[Split, list[Sequence[int]]] = {split: [] for split in shares}
    cuts = dict(zip(shares, accumulate(shares.values()), strict=True))
    for grade, line in sorted(lines.items()):
        total = sum(map(len, line))
        # Alternate grades round in opposite ways, or a small set would favour one split.
        passed = 0.25 if grade % 2 else -0.25
        for group in line:
            middle = 100 * (passed + len(group) / 2) / total
            dealt[next(split for split in shares if middle < cuts[split])].append(group)
            passed += len(group)
    for empty in (part for part in dealt.values() if not part):
        if len(donor := max(dealt.values(), key=len)) > 1:
            empty.append(donor.pop())
    return {member: split for split in shares for group in dealt[split] for member in group}
