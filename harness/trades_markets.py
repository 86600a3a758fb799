"""Markets of trades, full of innocent reasons to trade alike, and rings to plant in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from ringwatch.feeds.id_index import Ids
from ringwatch.feeds.trades.snapshot import BarTrades, TradesSnapshot

OPEN, SESSION = 34_200_000, 23_400_000  # milliseconds
THEME_SIZE = 30
HABITS = ("savings", "rebalances", "index", "day trading", "market making", "flotations")
RINGS = (
    "together",
    "hidden",
    "campaign",
    "ahead",
    "minutes ahead",
    "following",
    "opposite",
    "wash",
)


class Ring(NamedTuple):
    kind: str
    members: frozenset[str]
    start: int  # the bar of its first episode

    @property
    def pattern(self) -> str:
        if self.kind in ("opposite", "wash"):
            return "opposite"
        return "ahead" if self.kind in ("ahead", "minutes ahead", "following") else "together"


def account_name(code: int) -> str:
    return f"A{code:07d}"


@dataclass(frozen=True)
class Tape:
    accounts: Ids
    instruments: Ids
    bars: dict[int, BarTrades]

    def snapshot(self, stop: int | None = None, history: int = 5000) -> TradesSnapshot:
        """The window that ends just before bar number `stop`."""
        times = list(self.bars)[:stop][-history:]
        bars = {time: self.bars[time] for time in times}
        return TradesSnapshot(times[-1], self.accounts, self.instruments, bars)

    def frame(self) -> pl.DataFrame:
        """The rows of a `--trades` file."""
        accounts, instruments = pl.Series(self.accounts.names), pl.Series(self.instruments.names)
        return pl.concat(
            pl.DataFrame(
                {
                    "time": pl.Series(bar.offsets.astype(np.int64) + time).cast(
                        pl.Datetime("ms", "UTC")
                    ),
                    "account": accounts.gather(bar.accounts),
                    "instrument": instruments.gather(bar.instruments),
                    "quantity": bar.quantities,
                    "price": pl.Series(bar.prices).fill_nan(None),
                }
            ).sort("time")
            for time, bar in self.bars.items()
        )


class TradingMarket:
    """Investors who follow news and themes, and return to what they know. `habits` adds more."""

    def __init__(
        self,
        seed: int,
        accounts: int = 2000,
        bars: int = 250,
        stocks: int = 600,
        habits: tuple[str, ...] = HABITS,
    ) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.accounts, self.bars, self.stocks = accounts, bars, stocks
        self.days = np.busday_offset("2024-01-02", np.arange(bars))
        self.rings: list[Ring] = []
        self.popularity = rng.lognormal(0, 1.3, stocks)
        self.prices = rng.lognormal(3.5, 0.8, stocks) * np.exp(
            rng.normal(0, 0.02, (bars, stocks)).cumsum(axis=0)
        )
        self.attention = self._attention()
        self.rates = np.minimum(rng.lognormal(-3.4, 1.3, accounts), 1)  # purchases a bar
        self.stakes = rng.lognormal(8.5, 1, accounts)
        self.round_lots = rng.random(accounts) < 0.4
        # Some always trade at the same time of day, many of them at the open or the close.
        self.usual_times = np.where(
            rng.random(accounts) < 0.25, rng.beta(0.2, 0.2, accounts), np.nan
        )
        self._unused = rng.permutation(accounts).tolist()
        self.funds = self._take(max(accounts // 120, 6))
        self.rates[self.funds], self.stakes[self.funds] = rng.uniform(0.5, 2, len(self.funds)), 2e6
        self._rows: list[np.ndarray] = []
        self._fund_purchases: list[np.ndarray] = []
        self._invest()
        for habit in habits:
            getattr(self, "_" + habit.replace(" ", "_"))()

    def tape(self, timed: bool = True) -> Tape:
        """Without `timed`, trades have only a date."""
        rows = np.concatenate(self._rows)
        rows = rows[(rows[:, 0] >= 0) & (rows[:, 0] < self.bars)]
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        bars = {}
        for part in np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1):
            bar, (accounts, stocks) = int(part[0, 0]), part[:, 1:3].T.astype(np.int32)
            drift = 0.01 * np.sin(stocks + bar + 9 * part[:, 4])  # one price at one moment
            bars[int(self.days[bar].astype("datetime64[ms]").astype(np.int64))] = BarTrades(
                accounts.copy(),
                stocks.copy(),
                ((OPEN + part[:, 4] * SESSION) // 1000 * 1000 * timed).astype(np.int32),
                part[:, 3].astype(np.float32),
                (self.prices[bar, stocks] * (1 + drift)).round(2).astype(np.float32),
            )
        names = Ids.of([account_name(code) for code in range(self.accounts)])
        return Tape(names, Ids.of([f"S{stock:05d}" for stock in range(self.stocks)]), bars)

    def add(self, bars, accounts, stocks, quantities, moments=None) -> None:
        """Add trades. Arguments broadcast, and a moment is a share of the session."""
        if moments is None:
            shape = np.broadcast(bars, accounts, stocks, quantities).shape
            usual = self.usual_times[accounts] + self.rng.normal(0, 0.002, shape)
            moments = np.where(np.isnan(usual), self.rng.beta(0.7, 0.7, shape), usual)
        columns = np.broadcast_arrays(bars, accounts, stocks, quantities, np.clip(moments, 0, 1))
        self._rows.append(np.stack([column.ravel() for column in columns], axis=1, dtype=float))

    def _take(self, count: int, least: float = 0, most: float = np.inf) -> np.ndarray:
        """Accounts that have no special part yet, with a rate in that range."""
        chosen = [a for a in self._unused if least <= self.rates[a] <= most][:count]
        taken = set(chosen)
        self._unused = [a for a in self._unused if a not in taken]
        return np.array(chosen, int)

    def _draw(self, odds: np.ndarray, size=None) -> np.ndarray:
        return self.rng.choice(self.stocks, size, p=odds / odds.sum())

    def _lots(self, bar, accounts, stocks) -> np.ndarray:
        shape = np.broadcast(accounts, stocks).shape
        money = self.stakes[accounts] * self.rng.lognormal(0, 0.5, shape)
        shares = np.ceil(money / self.prices[np.clip(bar, 0, self.bars - 1), stocks])
        unit = np.where(self.round_lots[accounts], 10 ** np.floor(np.log10(shares)), 1)
        return np.round(shares / unit) * unit

    def _attention(self) -> np.ndarray:
        """By bar and stock. News breaks on a stock or a whole theme, and fades over a few days."""
        rng, themes = self.rng, np.arange(self.stocks) // THEME_SIZE
        news = (rng.random((self.bars, self.stocks)) < 0.004) * rng.lognormal(2.5, 0.8, self.stocks)
        news += 4 * (rng.random((self.bars, themes[-1] + 1)) < 0.01)[:, themes]
        for bar in range(1, self.bars):
            news[bar] += 0.4 * news[bar - 1]
        return 1 + news

    def _invest(self) -> None:
        rng, accounts, themes = self.rng, self.accounts, np.arange(self.stocks) // THEME_SIZE
        chases = rng.random(accounts) < 0.3
        theme = np.where(
            rng.random(accounts) < 0.35, rng.integers(themes[-1] + 1, size=accounts), -1
        )
        patience = rng.lognormal(3.3, 0.8, accounts)  # bars for which a position is held
        favourites = self._draw(self.popularity, (accounts, 5))
        is_fund = np.isin(np.arange(accounts), self.funds)
        holders, held, quantities = np.zeros(0, int), np.zeros(0, int), np.zeros(0)
        for bar in range(-60, self.bars):  # positions are built up before the tape begins
            attention = self.attention[max(bar, 0)]
            buyers = np.repeat(
                np.arange(accounts), rng.poisson(self.rates * rng.lognormal(0, 0.25))
            )
            odds = self.popularity * np.sqrt(attention)
            stocks = self._draw(odds, len(buyers))
            stocks[chases[buyers]] = self._draw(odds * attention, chases[buyers].sum())
            on_theme = np.where(rng.random(len(buyers)) < 0.6, theme[buyers], -1)
            for one in np.unique(on_theme[on_theme >= 0]):
                stocks[on_theme == one] = self._draw(
                    odds * (themes == one), (on_theme == one).sum()
                )
            loyal = (rng.random(len(buyers)) < 0.25) & ~is_fund[buyers]
            stocks[loyal] = favourites[buyers[loyal], rng.integers(5, size=loyal.sum())]
            lots = self._lots(bar, buyers, stocks)
            self.add(bar, buyers, stocks, lots)
            funds = is_fund[buyers]
            self._fund_purchases.append(self._rows[-1][funds])
            for day in range(1, 4):  # a fund may work an order over several days
                funds = funds & (rng.random(len(buyers)) < 0.35)
                self.add(
                    bar + day, buyers[funds], stocks[funds], self._lots(bar, buyers, stocks)[funds]
                )
            sold = rng.random(len(held)) < np.sqrt(attention[held]) / patience[holders]
            self.add(bar, holders[sold], held[sold], -quantities[sold])
            holders, held = np.append(holders[~sold], buyers), np.append(held[~sold], stocks)
            quantities = np.append(quantities[~sold], lots)

    def _monthly(self, day: int, every: int = 1) -> np.ndarray:
        """The first bar on or after that day of each month."""
        months = np.unique(self.days.astype("datetime64[M]"))[::every]
        bars = np.searchsorted(self.days, months.astype("datetime64[D]") + day - 1)
        return bars[bars < self.bars]

    def _savings(self) -> None:
        """Plans buy the same products for the same money, at one moment on a few set days."""
        rng, products = self.rng, self._draw(self.popularity, 25)
        for saver in self._take(self.accounts // 10):
            bars = self._monthly(rng.choice([1, 1, 7, 15, 25]))[
                rng.integers(3) * (rng.random() < 0.3) :
            ]
            for stock in rng.choice(products, rng.integers(1, 4)):
                money = rng.choice([50, 100, 200, 500])
                self.add(bars, saver, stock, (money / self.prices[bars, stock]).round(3), 0.1)

    def _rebalances(self) -> None:
        """Followers of a model portfolio sell what rose and buy what fell, monthly or quarterly."""
        rng = self.rng
        for followers in np.array_split(self._take(self.accounts // 30), 4):
            stocks, last = np.unique(self._draw(self.popularity, 12)), 0
            for bar in self._monthly(28, every=rng.choice([1, 3])):
                growth = self.prices[bar, stocks] / self.prices[last, stocks]
                lots = self._lots(bar, followers[:, None], stocks) * np.sign(growth.mean() - growth)
                trades = (rng.random(lots.shape) < 0.8) & (lots != 0)
                who, which = np.nonzero(trades)
                self.add(bar, followers[who], stocks[which], lots[trades])
                last = bar

    def _index(self) -> None:
        """Trackers buy what enters the index and sell what leaves it, at each quarter's close."""
        trackers = self._take(max(self.accounts // 150, 4))[:, None]
        for bar in self._monthly(20, every=3):
            stocks = self.rng.choice(self.stocks, 6, replace=False)
            self.add(bar, trackers, stocks, self._lots(bar, trackers, stocks) * ([1, -1] * 3), 1.0)

    def _day_trading(self) -> None:
        rng, traders = self.rng, self._take(self.accounts // 50)
        favourites = self._draw(self.popularity**1.5, (len(traders), 3))
        for bar in range(self.bars):
            who = np.repeat(np.arange(len(traders)), rng.poisson(1.0, len(traders)))
            in_play = self._draw(self.popularity * self.attention[bar] ** 2, len(who))
            own = favourites[who, rng.integers(3, size=len(who))]
            stocks = np.where(rng.random(len(who)) < 0.4, in_play, own)
            lots, moments = (
                self._lots(bar, traders[who], stocks),
                np.sort(rng.random((2, len(who))), 0),
            )
            self.add(bar, traders[who], stocks, lots, moments[0])
            self.add(bar + (rng.random(len(who)) < 0.2), traders[who], stocks, -lots, moments[1])

    def _market_making(self) -> None:
        """Each takes the other side of many trades in its stocks: same moment, size and price."""
        makers, rows = self._take(6), np.concatenate(self._rows)
        rows = rows[(rows[:, 2] % 3 == 0) & (self.rng.random(len(rows)) < 0.6)]
        stocks = rows[:, 2].astype(int)
        maker = makers[(stocks // 3 + self.rng.integers(2, size=len(rows))) % len(makers)]
        self.add(rows[:, 0], maker, stocks, -rows[:, 3], rows[:, 4])

    def _flotations(self) -> None:
        """A new share wakes quiet accounts, and many of them sell it within days."""
        rng, quiet = self.rng, np.flatnonzero(self.rates < 0.01)
        for bar in rng.integers(self.bars, size=max(self.bars // 60, 1)):
            buyers, stock = quiet[rng.random(len(quiet)) < 0.1], self.popularity.argsort()[bar % 20]
            self.add(bar, buyers, stock, 100)
            self.add(bar + rng.geometric(0.2, len(buyers)), buyers, stock, -100)

    def plant(self, kind: str, start: int, stop: int | None = None, members=None) -> Ring:
        """An episode comes about every seven bars. Members go on trading for themselves too."""
        bars = start + np.append(0, self.rng.integers(2, 13, self.bars).cumsum())
        bars = bars[bars < (stop or self.bars)]
        codes = getattr(self, "_ring_" + kind.replace(" ", "_"))(bars, members)
        self.rings.append(Ring(kind, frozenset(map(account_name, codes)), start))
        return self.rings[-1]

    def _targets(self, bars: np.ndarray) -> Iterator[tuple[int, int]]:
        return zip(bars, self._draw(self.popularity**0.5, len(bars)), strict=True)

    def _ring_together(self, bars, members, least=0.0, most=0.1):
        rng = self.rng
        members = self._take(rng.integers(3, 8), least, most) if members is None else members
        for bar, stock in self._targets(bars):
            present = np.asarray(members)[rng.random(len(members)) < 0.8]
            lots, exit_bar = self._lots(bar, present, stock), bar + rng.integers(4, 25)
            for day, sign in (bar, 1), (exit_bar, -1):
                self.add(day + (rng.random(len(present)) < 0.2), present, stock, sign * lots)
        return members

    def _ring_hidden(self, bars, members):
        return self._ring_together(bars, members, 0.2, 0.8)

    def _ring_campaign(self, bars, members):
        """Dormant accounts wake, buy one stock within minutes on each of six days, and sell."""
        rng = self.rng
        members = self._take(rng.integers(6, 12), 0, 0.004) if members is None else members
        stock, totals = self._draw(self.popularity**0.5), np.zeros(len(members))
        for bar in bars[:6]:
            present, lots = rng.random(len(members)) < 0.8, self._lots(bar, members, stock)
            moments = rng.random() + rng.normal(0, 0.005, present.sum())
            self.add(bar, members[present], stock, lots[present], moments)
            totals += lots * present
        self.add(bars[:6][-1] + 4, members[totals > 0], stock, -totals[totals > 0])
        return members

    def _shadow(self, bars, members, days, moments):
        """A small account buys what a fund buys, this many days and this much of a day away."""
        if members is None:
            members = [*self._take(1, 0, 0.1), self.funds[len(self.rings) % len(self.funds)]]
        small, fund = members
        purchases = np.concatenate(self._fund_purchases)
        purchases = purchases[purchases[:, 1] == fund]
        for bar, day, moment in zip(bars, days, moments, strict=True):
            if len(due := purchases[purchases[:, 0] == bar - min(day, 0)]):
                due_bar, _, stock, _, due_moment = self.rng.choice(due)
                lot = self._lots(bar, small, int(stock))
                self.add(due_bar + day, small, stock, lot, due_moment + moment)
                self.add(due_bar + max(day, 0) + self.rng.integers(1, 8), small, stock, -lot)
        return members

    def _ring_ahead(self, bars, members):
        days = -self.rng.integers(1, 4, len(bars))
        return self._shadow(bars, members, days, self.rng.normal(0, 0.3, len(bars)))

    def _ring_minutes_ahead(self, bars, members):
        return self._shadow(bars, members, 0 * bars, -self.rng.uniform(0.001, 0.02, len(bars)))

    def _ring_following(self, bars, members):
        days = self.rng.integers(1, 3, len(bars))
        return self._shadow(bars, members, days, self.rng.normal(0, 0.3, len(bars)))

    def _ring_opposite(self, bars, members, passes=2):
        """A block goes round the members, each time at one moment and in nearly one size."""
        rng = self.rng
        members = self._take(rng.integers(2, 5), 0, 0.1) if members is None else members
        for turn, (bar, target) in enumerate(self._targets(bars)):
            seller, buyer = members[turn % len(members)], members[(turn + 1) % len(members)]
            if turn % passes == 0:
                stock = target
                self.add(bar - 1, seller, stock, self._lots(bar, seller, stock))
            lot = self._lots(bar, members[0], stock) + rng.integers(1, 30)
            bought = lot if rng.random() < 0.6 else np.ceil(lot * rng.uniform(0.8, 1))
            self.add(bar, np.array([seller, buyer]), stock, np.array([-lot, bought]), rng.random())
        return members

    def _ring_wash(self, bars, members):
        """Two accounts pass one stock back and forth, every few bars."""
        bars = np.unique([bars, bars + 3])
        return self._ring_opposite(
            bars, self._take(2, 0, 0.1) if members is None else members, 10**6
        )


def with_rings(seed: int, accounts: int = 2000, bars: int = 200, each: int = 2) -> TradingMarket:
    """Rings of every kind, each of which starts at least 60 bars from either end."""
    market = TradingMarket(seed, accounts, bars)
    for kind in RINGS * each:
        market.plant(kind, int(market.rng.integers(60, bars - 60)))
    return market


def large_tape(accounts: int, trades: int, bars: int, stocks: int = 5000, rush: int = 0) -> Tape:
    """A plainer market, quick to make at any size. Accounts 0 to 4 buy alike in each tenth bar.

    The last ten accounts make markets, and in the last bar `rush` accounts buy the same stock.
    """
    rng, half = np.random.default_rng(0), trades // 2
    activity = np.minimum(rng.lognormal(0, 1.3, accounts), 100)
    activity[-10:], activity[:5] = activity.sum() / 200, 0.3
    activity, popularity = activity.cumsum(), (1 / np.arange(10, stocks + 10)).cumsum()

    def draw(odds: np.ndarray, size: int) -> np.ndarray:
        drawn = np.searchsorted(odds, np.sort(rng.random(size)) * odds[-1])
        return rng.permutation(drawn).astype(np.int32)

    held = np.stack([draw(activity, 20 * half), draw(popularity, 20 * half)])
    times = np.busday_offset("2024-01-02", np.arange(bars)).astype("datetime64[ms]").astype(int)
    tape = {}
    for bar, time in enumerate(times.tolist()):
        bought = np.stack([draw(activity, half), draw(popularity, half)])
        places = rng.choice(held.shape[1], half, replace=False)
        sold, held[:, places] = held[:, places], bought
        if bar % 10 == (bars - 1) % 10:
            bought[0, -5:], bought[1, -5:] = np.arange(5), rng.integers(stocks // 10, stocks)
        if bar == bars - 1:
            bought[0, :rush], bought[1, :rush] = (
                rng.choice(accounts, rush, replace=False),
                stocks // 2,
            )
        who, what = np.concatenate([bought, sold], axis=1)
        tape[time] = BarTrades(
            who.copy(),
            what.copy(),
            OPEN + rng.integers(SESSION, size=2 * half, dtype=np.int32),
            (np.ceil(rng.lognormal(5, 1.5, 2 * half)) * np.repeat([1, -1], half)).astype(
                np.float32
            ),
            (20 + what % 200 + rng.random(2 * half)).round(2).astype(np.float32),
        )
    names = Ids.of([account_name(code) for code in range(accounts)])
    return Tape(names, Ids.of([f"S{stock:05d}" for stock in range(stocks)]), tape)
