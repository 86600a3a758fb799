"""The evidence of an alert or a comparison, arranged for its tables and charts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from sqlite3 import Connection
from typing import Any, NamedTuple

from ringwatch.store.queries import reference
from ringwatch.store.queries.reference import NamedAccount
from ringwatch.web.charts.heat_map import HeatMap, map_correlations
from ringwatch.web.charts.holdings_table import HoldingsTable, tabulate_holdings
from ringwatch.web.charts.link_graph import LinkGraph, graph_links
from ringwatch.web.charts.returns_chart import ReturnsChart, chart_returns
from ringwatch.web.charts.trade_timeline import TradeTimeline, chart_trades

_MOST_MEMBERS = 50


class Party(NamedTuple):
    """A member, a leaver or a near outsider."""

    who: NamedAccount
    measures: dict[str, Any]


@dataclass(frozen=True)
class EvidenceView:
    detector: str
    data: Mapping[str, Any]
    details: Mapping[str, Any]  # `data.evidence`
    member_count: int
    affiliations: int
    members: list[Party]  # those listed
    sides: Mapping[str, str]
    joined: set[str]
    left: set[str]
    leavers: list[Party]
    outsiders: list[Party]
    numbers: dict[str, int]  # of members and leavers, the same in each chart and table
    names: dict[str, str]
    returns: ReturnsChart | None
    heat_map: HeatMap | None
    holdings: HoldingsTable | None
    timeline: TradeTimeline | None
    links: LinkGraph | None

    def missing_from(self, accounts: Sequence[str]) -> list[str]:
        """The members that a chart of these accounts leaves out."""
        shown = self.left.union(accounts)
        return [account for account in self.numbers if account not in shown]


def view_evidence(
    sql: Connection,
    detector: str,
    data: Mapping[str, Any],
    chart_data: Mapping[str, Any],
    accounts: Sequence[NamedAccount],
    whole: bool = False,
) -> EvidenceView:
    details = data.get("evidence") or {}
    measures = {row["account"]: row for row in details.get("members") or ()}
    # A comparison has its sides only in the evidence.
    sides = data.get("sides") or {
        key: row["side"] for key, row in measures.items() if "side" in row
    }
    joined, inside = set(data.get("joined") or ()), {who.account for who in accounts}
    members = [Party(who, measures.get(who.account, {})) for who in accounts]
    members.sort(
        key=lambda party: (
            party.who.account not in joined,
            sides.get(party.who.account) not in ("leader", "a"),
            party.who.passive,
        )
    )
    leavers = [Party(who, {}) for who in reference.named_accounts(sql, data.get("left") or ())]
    # To the detector, a member that this run missed is an outsider.
    near = [row for row in details.get("outsiders") or () if row["account"] not in inside]
    outsiders = reference.named_accounts(sql, (row["account"] for row in near))
    everyone = [party.who for party in members + leavers]
    numbers = {who.account: number for number, who in enumerate(everyone, 1)}
    in_order = [party.who.account for party in members]
    look_up = partial(reference.named_instrument, sql)
    return EvidenceView(
        detector=detector,
        data=data,
        details=details,
        member_count=len(members),
        affiliations=len({who.affiliation for who in accounts} - {""}),
        members=members if whole else members[:_MOST_MEMBERS],
        sides=sides,
        joined=joined,
        left={party.who.account for party in leavers},
        leavers=leavers if whole else leavers[:_MOST_MEMBERS],
        outsiders=[Party(who, row) for who, row in zip(outsiders, near, strict=True)],
        numbers=numbers,
        names={who.account: who.name for who in everyone + outsiders},
        returns=chart_returns(chart_data, details.get("window") or {}),
        heat_map=map_correlations(details, chart_data, in_order),
        holdings=tabulate_holdings(details, chart_data, numbers, inside, look_up),
        timeline=chart_trades(details.get("episodes") or [], in_order),
        links=graph_links(details.get("links") or [], in_order, sides),
    )
