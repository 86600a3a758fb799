"""Settings that every detector has."""

from pydantic import Field, field_validator

from ringwatch.schedule import Schedule
from ringwatch.settings.section import Section


class DetectorSettings(Section):
    false_alerts_per_year: float = Field(0.1, gt=0, le=1000)
    """How many alerts on chance groups you accept from this detector in a year."""
    schedule: str = "every bar"
    """When to run, in event time: `every bar`, an interval like `every 7d`, or a crontab line."""
    join_after: int = Field(1, ge=1)
    """Runs with new data in which a newcomer must be seen with a group before it joins."""
    leave_after: int = Field(1, ge=1)
    """Rounds of new data in which a member must be apart from its group before it leaves."""
    dissolve_after: int = Field(1, ge=1)
    """Rounds of new data in which a group must be missing before it dissolves."""
    comeback_days: float = Field(90, ge=0)
    """A dissolved group that returns within this many days of event time keeps its id."""
    critical_margin: float = Field(10, gt=0)
    """Powers of ten by which a p-value must beat the budget to be critical by itself."""

    @field_validator("schedule")
    @classmethod
    def _check_schedule(cls, written: str) -> str:
        Schedule(written)
        return written
