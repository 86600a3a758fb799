"""All that one detector remembers from run to run."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from ringwatch.tracking.groups import Group

MethodSettings = dict[str, Any]  # those that can alter a finding


@dataclass(frozen=True)
class DetectorState:
    changed_from: int | None = None  # the oldest bar with records that no run has seen
    owed: bool = False  # a run is due, and has not finished
    first_run: int | None = None
    last_run: int | None = None
    run_before: int | None = None  # the last run that was dated before that one
    settled: bool = False  # the first load of accounts is over
    watched: int = 0
    issued: tuple[str, ...] = ()  # the ids of alerts dated like the last run
    settings: MethodSettings = field(default_factory=dict)  # of the last run
    # Kept while a group is held back because only newer settings find it.
    earlier_settings: tuple[MethodSettings, ...] = ()
    compared: Set[str] = frozenset()  # accounts that have been, and are still on the books
    groups: Mapping[str, Group] = field(default_factory=dict)
