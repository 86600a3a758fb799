"""What callers may send, the same in forms and in the API."""

from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from ringwatch.settings.users import MAX_NAME_LENGTH
from ringwatch.store.queries.paging import NEWEST
from ringwatch.store.review import OUTCOMES
from ringwatch.web.queries import Id, one_of

LONGEST_KNOWN = timedelta(days=3653)
MAX_REASON_LENGTH = 4000
MAX_CASES = 1000
Name = Annotated[str, StringConstraints(max_length=MAX_NAME_LENGTH, strip_whitespace=True)]
Reason = Annotated[str, StringConstraints(max_length=MAX_REASON_LENGTH, strip_whitespace=True)]
State = Literal["new", "in_review", "escalated", "closed"]
Place = Annotated[int, Field(ge=0, le=NEWEST)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    reviewer: Name = ""
    """Needed, unless you are signed in under your own name."""


class Signed(Body):
    reason: Reason

    @field_validator("reason")
    @classmethod
    def _check_reason(cls, reason: str) -> str:
        if not reason:
            raise ValueError("give a reason")
        return reason


class Decision(Body):
    state: State | None = None
    outcome: Annotated[str, one_of(*OUTCOMES)] | None = None
    seen: Place | None = None
    """The last log entry that you saw. If the case has a newer one, nothing is saved."""

    @model_validator(mode="after")
    def _check_outcome(self) -> Self:
        if self.outcome and self.state != "closed":
            raise ValueError("outcome: only a closing has one")
        return self


class Review(Signed, Decision):
    state: State
    alert: Id | None = None
    """Covers this alert and its group's earlier ones."""
    group: Id | None = None
    """Covers all of this group's alerts so far."""

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.alert is None) == (self.group is None):
            raise ValueError("name either an alert or a group")
        return self


class CaseReview(Decision):
    """With neither a state nor an owner, it is a note."""

    cases: list[Id] = Field(max_length=MAX_CASES)
    owner: Name | None = None
    """A name, or `(none)`."""
    reason: Reason = ""
    """Needed, unless only the owner changes."""
    through: Place = NEWEST
    """The `seq` of the last alert that you saw. Later ones keep their state."""

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        if not self.cases:
            raise ValueError("cases: choose at least one")
        if not self.reason and (self.state or not self.owner):
            raise ValueError("reason: give a reason")
        if self.state == "closed" and not self.outcome:
            raise ValueError(f"outcome: choose one of {', '.join(OUTCOMES)}")
        return self


class NewKnownSet(Signed):
    accounts: list[Id]
    expires: date
    """Alerts dated on or after this day are no longer held back."""
    group: Id | None = None
    """The group in whose log this is to appear."""
    allow_unknown: bool = True
    """Accept ids that have no data yet. One that looks like a mistyped id is always refused."""

    @field_validator("expires")
    @classmethod
    def _check_expiry(cls, expires: date) -> date:
        if not timedelta(0) < expires - datetime.now(UTC).date() <= LONGEST_KNOWN:
            raise ValueError("choose a day after today, and within ten years")
        return expires
