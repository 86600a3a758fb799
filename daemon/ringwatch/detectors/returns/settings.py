"""The `[returns]` settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ringwatch.feeds.returns.settings import ReturnsFeedSettings
from ringwatch.settings.detector import DetectorSettings

Window = Annotated[int, Field(ge=10, le=5000)]


class ReturnsSettings(DetectorSettings, ReturnsFeedSettings):
    method: Literal["tested", "paper"] = "tested"
    """`paper` reports every bootstrap ALC cluster of the raw returns, with no test for chance."""
    min_bars: int = Field(40, ge=20)
    """Bars needed before the first run. A shorter `history` lowers it."""
    windows: tuple[Window, ...] = Field((20, 40, 80), min_length=1, max_length=8)
    """Lengths, in bars, of the windows that are searched for groups."""
    min_correlation: float = Field(0.45, ge=0.2, le=0.95)
    """The least mean correlation, once common factors are removed, at which a group forms."""
    standing_correlation: float | None = Field(None, ge=0.2, le=0.95)
    """The same for a group that was always there. By default, above the market's own sectors."""
    max_factors: int = Field(50, ge=0, le=200)
    """The most common factors to remove. Use 0 for returns that are already residuals."""
    min_stability: float = Field(0.5, gt=0, lt=1)
    """The share of bootstrap samples in which a member must cluster with the rest of its group."""
    paper_window: Window = 60
    """The one window, in bars, that the `paper` method clusters."""
    paper_resamples: int = Field(2200, ge=1, le=100_000)
    """How many samples of the accounts the `paper` method clusters in each run."""
    leave_after: int = Field(5, ge=1)
    """Rounds of new data in which a member must be apart from its group before it leaves."""
    dissolve_after: int = Field(5, ge=1)
    """Rounds of new data in which a group must be missing before it dissolves."""

    @model_validator(mode="after")
    def _check_min_bars(self) -> Self:
        if "min_bars" in self.model_fields_set and self.min_bars > self.history:
            raise ValueError("min_bars cannot exceed history, or no run would ever start")
        return self
