"""Rows that name an original. All that are so linked are versions of one trade: the last counts."""

from collections import defaultdict
from dataclasses import dataclass, fields
from typing import NoReturn

import numpy as np
import polars as pl

from ringwatch.errors import UserError
from ringwatch.sources.files.report import Report, quoted
from ringwatch.sources.files.rows import Rows
from ringwatch.sources.files.trade_cells import NO_INSTRUMENT

Key = tuple[int, str]  # an account and an id
_ABSENT = "rows that name a trade not in these files, so they reach only one stored with that id"
_IF_CORRECTIONS = "Only if the later rows are corrections, give --duplicates last."


@dataclass(eq=False)
class Version:
    source: int
    account: int
    id: str | None
    original: str | None
    instrument: int
    stamp: int
    side: int
    quantity: float
    negative: bool  # as it was written
    price: float
    cancels: bool
    cancelled: bool  # by its status
    corrected: bool
    repeats_id: bool  # another row, now dropped, gave a trade with this id
    named: "Version | None" = None

    @property
    def names_another(self) -> bool:
        return self.original not in (None, self.id)

    @property
    def opposes(self) -> bool:
        """It goes the other way from the row it names, and does not say that it corrects it."""
        if not self.named or self.named.cancels or self.corrected:
            return False
        by_sign = self.side == self.named.side and self.negative != self.named.negative
        return by_sign or self.quantity * self.named.quantity < 0

    def matches(self, other: "Version") -> bool:
        same_size = abs(self.quantity) == abs(other.quantity)
        return other is not self and same_size and not abs(self.price - other.price) > 0


def with_last_versions(
    trades: pl.DataFrame, rows: Rows, accept_any: bool, report: Report
) -> pl.DataFrame:
    """An account and id must come only once. The ids of earlier versions are left cancelled."""
    names = pl.col("original").is_not_null() & pl.col("original").ne_missing(pl.col("id"))
    refers = names | (pl.col("corrected") & pl.col("id").is_not_null())
    if (referring := trades.filter(refers)).is_empty():
        return trades
    wanted = referring.select(pl.coalesce("original", "id")).to_series()
    linked = trades.filter(refers | pl.col("id").is_in(wanted.implode()))
    columns = [field.name for field in fields(Version)][:-1]
    versions = [Version(*row) for row in linked.select(columns).iter_rows()]
    links = _Links(versions, trades, rows, accept_any)
    spent: list[int] = []
    results: list[tuple[int, int, str | None, int, bool]] = []
    for family in links.families():
        last = links.last(family)
        spent += [each.source for each in family]
        # A correction with no id of its own takes over that of its original.
        kept = None if last.cancels else (last.account, last.id or last.original)
        ended = {key: each for each in family for key in _ids_in_use(each) if key != kept}
        results += [(last.source, *key, each.instrument, True) for key, each in ended.items()]
        results += [(last.source, *kept, last.instrument, False)] if kept else []
    absent = [each.source for each in versions if each.names_another and not each.named]
    rows.note(report, _ABSENT, np.array(absent, np.intp))
    changed = ["source", "account", "id", "instrument", "cancels"]
    new = pl.DataFrame(results, {name: trades.schema[name] for name in changed}, orient="row")
    new = new.join(linked.drop(changed[1:]), "source", maintain_order="left")
    new = new.with_columns(loose=False).select(trades.columns)
    others = trades.filter(~pl.col("source").is_in(spent))
    return pl.concat([others, new]).sort("source", maintain_order=True)


def _ids_in_use(version: Version) -> list[Key]:
    """Those under which an earlier run may have stored it, or the absent trade that it names."""
    only_cancels = version.cancels and version.named and not version.repeats_id
    absent = version.names_another and not version.named
    ids = None if only_cancels else version.id, version.original if absent else None
    return [(version.account, each) for each in ids if each]


class _Links:
    def __init__(
        self, versions: list[Version], trades: pl.DataFrame, rows: Rows, accept_any: bool
    ) -> None:
        self._versions, self._rows, self._accept_any = versions, rows, accept_any
        self._holders: dict[str | None, dict[int, Version]] = defaultdict(dict)
        for each in versions:
            if each.id:
                self._holders[each.id][each.account] = each
        plain = trades.filter(pl.col("original").is_null(), ~pl.col("cancels"))
        self._lack_ids = set(plain.filter(pl.col("id").is_null())["account"].unique())
        self._ids_repeat = plain["id"].drop_nulls().is_duplicated().any()
        self._no_ids = len(plain) > 0 and not plain["id"].count()

    def families(self) -> list[list[Version]]:
        """Each in the order of the files, with `named` filled in."""
        for each in self._versions:
            each.named = self._find(each)
        families: dict[object, list[Version]] = defaultdict(list)
        roots: dict[Version, Version] = {}
        for each in self._versions:
            root, path = each, set()
            while root.named and root not in roots:
                if root in path:
                    self._refuse(each, "which leads back to this row. Correct the ids.")
                path.add(root)
                root = root.named
            root = roots.get(root, root)
            roots |= dict.fromkeys(path, root)
            families[(root.account, root.original) if root.names_another else root].append(each)
        return [each for each in families.values() if len(each) > 1 or each[0].names_another]

    def _find(self, row: Version) -> Version | None:
        """The row with the id that it names: in its own account, or in the one that it left."""
        holders = self._holders[row.original or row.id]
        if not row.names_another:
            if row.corrected and not row.repeats_id and not self._accept_any:
                for other in holders.values():
                    same = (other.instrument, other.quantity) == (row.instrument, row.quantity)
                    if same and not other.corrected and not other.cancels:
                        self._refuse(
                            row,
                            "which another account has too. If the trade has moved, add a row "
                            "that cancels it there. If both stand, give --duplicates last.",
                        )
            return None
        if row.account in holders:
            return holders[row.account]
        if not holders:
            if self._no_ids or row.account in self._lack_ids:
                self._refuse(
                    row,
                    "but trades that it could mean have no id. Fill in their ids, or name the "
                    "column that has them with --column id=HEADER.",
                )
            return None
        any_instrument = self._rows.instruments[row.instrument] == NO_INSTRUMENT
        alike = [
            other
            for other in holders.values()
            if (any_instrument or other.instrument == row.instrument)
            and (not self._ids_repeat or other.quantity == row.quantity)
        ]
        if len(alike) != 1:
            self._refuse(
                row,
                "which only other accounts have, and it is not clear that it means one of their "
                "trades. Give the file with its original too, or cancel that in its own account.",
            )
        return alike[0]

    def last(self, family: list[Version]) -> Version:
        """The version that counts. It `cancels` if nothing is left of the trade."""
        contras = [each for each in family if each.opposes and each.named]
        for each in [each for each in contras if each.named not in contras]:
            if not each.cancelled and not any(map(each.matches, family)):
                self._refuse(
                    each,
                    "and goes the other way at another size or price. Give it the status "
                    "Cancelled or Corrected, or no original id if it is a trade of its own.",
                )
            each.cancels = True
        first = next((each for each in family if not each.names_another), None)
        named = {each.named for each in family}
        # A second row for an id, which cancels it, is an event even if that id has been corrected.
        rivals = [
            each for each in family if each not in named or (each.cancels and each.repeats_id)
        ]
        if first and first not in rivals and first.source > rivals[-1].source:
            rivals.reverse()  # the newest rows come first
        if not self._accept_any:
            self._refuse_doubts(rivals, first)
        return rivals[-1]

    def _refuse_doubts(self, rivals: list[Version], first: Version | None) -> None:
        last, standing = rivals[-1], [each for each in rivals if not each.cancels]
        latest = max(reversed(rivals), key=lambda each: each.stamp)
        backdated = first and last.stamp <= first.stamp
        if not first and len(standing) == len(rivals) and not all(e.corrected for e in standing):
            doubt = (
                "which is not in these files, and does not say whether it corrects or reverses "
                "it. Give that trade's file too, or a status of Cancelled or Corrected."
            )
        elif first and len(standing) > 1 and sum(e.quantity for e in standing) == first.quantity:
            doubt = "as do other rows that add up to it. If they split it, cancel it separately."
        elif standing and latest is not last and not backdated:
            doubt = "as does a row that is higher up but has a later time. Put them in order."
        else:
            return
        self._refuse(last, f"{doubt} {_IF_CORRECTIONS}")

    def _refuse(self, row: Version, cause: str) -> NoReturn:
        where = next(self._rows.where(np.array([row.source])))
        raise UserError(f"{where} refers to the trade {quoted(row.original or row.id)}, {cause}")
