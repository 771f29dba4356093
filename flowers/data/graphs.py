"""Connected components, for images that belong together."""

from collections import defaultdict
from collections.abc import Iterable


def components(pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The sets of numbers that the pairs connect. Pair a number with itself to include it."""
    parents: dict[int, int] = {}

    def root(number: int) -> int:
        while parents.setdefault(number, number) != number:
            parents[number] = parents[parents[number]]
            number = parents[number]
        return number

    for first, second in pairs:
        one, other = root(first), root(second)
        parents[one] = other
    members = defaultdict(list)
    for number in sorted(parents):
        members[root(number)].append(number)
    return list(members.values())
