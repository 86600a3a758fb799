"""What callers may ask for, the same in pages and in the API."""

from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    StringConstraints,
    model_validator,
)

from ringwatch.bars import DAY, to_millis
from ringwatch.detectors.analysis import Pattern
from ringwatch.limits import MAX_ID_LENGTH
from ringwatch.store.queries.alerts import SOURCES, Selection
from ringwatch.store.queries.paging import NEWEST
from ringwatch.store.queries.queue import ORDERS, Filters
from ringwatch.store.queries.reviews import ACTIONS, LogFilters
from ringwatch.tracking.groups import Kind

NO_ONE = "(none)"
PATTERNS = tuple(map(str, Pattern))
TYPES = tuple(map(str, Kind))
Id = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH)]
Key = Annotated[int, Field(ge=1, le=NEWEST)]
PageNumber = Annotated[int, Field(ge=1, le=10**9)]


def one_of(*choices: str) -> Any:
    """Validates a text as a Literal would, from choices that are listed elsewhere."""
    return GetPydanticSchema(lambda _, schema_of: schema_of(Literal[choices]))


def start_of(day: date) -> int:
    return to_millis(datetime.combine(day, time(), UTC))


class Input(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}


class Paging(Input):
    limit: int = Field(50, ge=1, le=1000)
    before: Key = NEWEST
    """The `next` of the previous page."""


class Period(Input):
    date_from: date | None = None
    date_to: date | None = None
    """Both days are included, in UTC."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.date_from and self.date_to and self.date_to < self.date_from:
            raise ValueError("date_to: it is before date_from")
        return self

    @property
    def period(self) -> tuple[int, int] | None:
        if not (self.date_from or self.date_to):
            return None
        return start_of(self.date_from or date.min), start_of(self.date_to or date.max) + DAY


class LogQuery(Paging, Period):
    case: str = ""
    group: str = ""
    reviewer: str = ""
    action: Annotated[str, one_of(*ACTIONS, "all")] = "all"

    @property
    def filters(self) -> LogFilters:
        action = "" if self.action == "all" else self.action
        return LogFilters(self.case, self.group, self.reviewer, action, self.period)


class Facets(Input):
    held: Literal["no", "yes", "all"] = "no"
    state: Literal["open", "new", "in_review", "escalated", "closed", "all"] = "all"
    """`open` is any state but closed."""
    severity: Literal["all", "critical", "warning", "info"] = "all"
    detector: Annotated[str, one_of("all", *SOURCES)] = "all"
    account: str = ""
    """The id of a member."""
    group: str = ""


class AlertQuery(Paging, Facets):
    @property
    def selection(self) -> Selection:
        return Selection(**self.model_dump(exclude={"limit", "before"}))


class CaseQuery(Facets, Period):
    state: Literal["open", "new", "in_review", "escalated", "closed", "all"] = "open"
    pattern: Annotated[str, one_of("all", *PATTERNS)] = "all"
    type: Annotated[str, one_of("all", *TYPES)] = "all"
    instrument: str = ""
    affiliation: str = ""
    owner: str = ""
    """A name, or `(none)`."""
    news: Literal["all", "cases", "alerts"] = "all"
    """Cases that opened since yesterday began, or those that have had any alert since then."""
    sort: Annotated[str, one_of(*ORDERS)] = "priority"
    limit: int = Field(50, ge=1, le=1000)
    page: PageNumber = 1

    @property
    def filters(self) -> Filters:
        names = ("account", "group", "instrument", "affiliation")
        tags = [f"{name} {value}" for name in names if (value := getattr(self, name))]
        if self.owner:
            tags.append(f"owner {'' if self.owner == NO_ONE else self.owner}")
        if self.type != "all":
            tags.append(f"type {self.type}")
        if self.news != "all":
            tags.append(f"{self.news} {to_millis(datetime.now(UTC)) // DAY}")
        facets = self.held, self.state, self.severity, self.detector, self.pattern
        return Filters(*facets, tuple(tags), self.period)
