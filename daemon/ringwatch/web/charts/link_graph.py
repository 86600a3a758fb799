"""Who is linked to whom: two columns if the members have sides, and otherwise a circle."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

_MOST_ACCOUNTS = 24
_RADIUS = 112
_ROW_HEIGHT = 48
_CLEARANCE = 13  # between a node's centre and the end of a line
Point = tuple[float, float]


@dataclass(frozen=True)
class Edge:
    link: Mapping[str, Any]
    path: str
    arrow: str
    strength: float  # its matches, as a share of the most that any link has


@dataclass(frozen=True)
class LinkGraph:
    size: ClassVar = 280
    nodes: dict[str, Point]
    edges: list[Edge]

    @property
    def view_box(self) -> str:
        heights = [y for _, y in self.nodes.values()]
        return f"0 {min(heights) - 20:.0f} {self.size} {max(heights) - min(heights) + 40:.0f}"


def graph_links(
    links: Sequence[Mapping[str, Any]], members: Sequence[str], sides: Mapping[str, str]
) -> LinkGraph | None:
    linked = {link[end] for link in links for end in ("source", "target")}
    accounts = [account for account in members if account in linked][:_MOST_ACCOUNTS]
    if len(accounts) < 2:
        return None
    nodes = _in_columns(accounts, sides, links) or _in_circle(accounts)
    drawn = [link for link in links if {link["source"], link["target"]} <= nodes.keys()]
    most = max((link.get("matches") or 1 for link in drawn), default=1)
    return LinkGraph(nodes, [_edge(link, nodes, most) for link in drawn])


def _in_columns(
    accounts: Sequence[str], sides: Mapping[str, str], links: Sequence[Mapping[str, Any]]
) -> dict[str, Point]:
    first = [account for account in accounts if sides.get(account) in ("leader", "a")]
    columns = first, [account for account in accounts if account not in first]
    # A link inside a column would run through the nodes between its ends.
    within = any((link["source"] in first) == (link["target"] in first) for link in links)
    if within or max(map(len, columns)) > _MOST_ACCOUNTS // 2:
        return {}
    height = min(LinkGraph.size, _ROW_HEIGHT * max(map(len, columns)))
    return {
        account: (x, round(height * (place + 0.5) / len(column), 1))
        for x, column in zip((40, LinkGraph.size - 40), columns, strict=True)
        for place, account in enumerate(column)
    }


def _in_circle(accounts: Sequence[str]) -> dict[str, Point]:
    centre, step = LinkGraph.size / 2, math.tau / len(accounts)
    return {
        account: (
            round(centre - _RADIUS * math.cos(step * place), 1),
            round(centre - _RADIUS * math.sin(step * place), 1),
        )
        for place, account in enumerate(accounts)
    }


def _edge(link: Mapping[str, Any], nodes: Mapping[str, Point], most: float) -> Edge:
    source, target = (complex(*nodes[link[end]]) for end in ("source", "target"))
    along = (target - source) / (abs(target - source) or 1)
    start, tip = source + _CLEARANCE * along, target - _CLEARANCE * along
    wings = [tip - (10 + side * 4.5j) * along for side in (1, -1)]

    def through(*points: complex) -> str:
        return "M" + "L".join(f"{point.real:.1f} {point.imag:.1f}" for point in points)

    return Edge(
        link,
        path=through(start, tip - 4 * along),
        arrow=through(tip, *wings) + "z",
        strength=(link.get("matches") or 1) / most,
    )
