"""The `[holdings]` settings."""

from typing import Literal

from pydantic import Field

from ringwatch.feeds.holdings.settings import HoldingsFeedSettings
from ringwatch.settings.detector import DetectorSettings


class HoldingsSettings(DetectorSettings, HoldingsFeedSettings):
    comeback_days: float = Field(200, ge=0)
    """A dissolved group that returns within this many days of event time keeps its id."""
    method: Literal["tested", "paper"] = "tested"
    """`paper` is plain adaptive DBSCAN, with no regard to rarity and no false-alert budget."""
    alpha: float = Field(0.5, ge=0, le=1)
    """In the distance: 1 compares whole portfolios, and 0 only the positions that both hold."""
    beta: float = Field(0.2, ge=0, lt=1)
    """In the distance: the weight of sector totals against single instruments."""
    cutoff: float = Field(0.3, gt=0, le=0.5)
    """The largest distance at which two portfolios can be linked."""
    tightness: float = Field(0.25, gt=0, le=1)
    """The largest mean distance between the members of a new group."""
    stay_within: float = Field(0.35, gt=0, le=1)
    """The largest mean distance from its group at which a member can stay."""
    min_positions: int = Field(2, ge=1)
    """A portfolio with fewer positions is not compared."""
    paper_cutoff: float = Field(0.14, gt=0, le=0.5)
    """The cut-off when `method` is `paper`."""
    paper_min_samples: int = Field(3, ge=2)
    """The smallest cluster when `method` is `paper`."""
    leave_after: int = Field(2, ge=1)
    """Rounds of new data in which a member must be apart from its group before it leaves."""
    dissolve_after: int = Field(2, ge=1)
    """Rounds of new data in which a group must be missing before it dissolves."""
    critical_margin: float = Field(60, gt=0)
    """Powers of ten by which a p-value must beat the budget to be critical on its own."""
