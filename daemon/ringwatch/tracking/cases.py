"""Cases gather the groups, of any detector, that concern much the same accounts."""

from collections.abc import Mapping, Set
from dataclasses import replace

from ringwatch.tracking.groups import Change, Group, GroupIndex
from ringwatch.tracking.relations import Relations


class Cases:
    def __init__(
        self, groups: Mapping[str, Mapping[str, Group]], independent: Set[str], relations: Relations
    ) -> None:
        """`groups` is by detector. The `independent` ones judge on other data than this run."""
        self._groups = {key: group for each in groups.values() for key, group in each.items()}
        self._index = GroupIndex(group for group in self._groups.values() if group.case)
        self._independent = {key for detector in independent for key in groups[detector]}
        self._relations = relations

    def assign(self, change: Change) -> Group:
        """A group keeps its case for life."""
        group = change.group
        if not group.case:
            parents = [self._groups[key] for key in change.parents if key in self._groups]
            # A ring is a story of its own, even inside a crowd that is known.
            alike = [
                other
                for other, shared in self._alike(group)
                if 4 * shared >= max(len(other.members), len(group.members))
            ]
            cases = (other.case for other in (*parents, *alike) if other.case)
            group = replace(group, case=next(cases, "c" + group.id[1:]))
            self._index.add(group)
        return group

    def corroborating(self, group: Group) -> list[str]:
        """Other detectors' live groups that show a tie between the same unrelated members."""
        return [
            other.id
            for other, _ in self._alike(group)
            if other.id in self._independent
            and other.ended_at is None
            and len(shared := set(other.announced).intersection(group.members)) > 1
            and not self._relations.explain(tuple(shared), group.pattern)
        ]

    def _alike(self, group: Group) -> list[tuple[Group, int]]:
        return [
            (other, shared)
            for other, shared in self._index.overlapping(group.members)
            if other.id != group.id and 2 * shared >= min(len(other.members), len(group.members))
        ]
