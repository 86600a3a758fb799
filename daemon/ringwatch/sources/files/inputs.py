"""The inputs of one run, from a command's options or a function's arguments."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ringwatch.errors import UserError
from ringwatch.reference import Reference
from ringwatch.sources.files.headers import ROLES

if TYPE_CHECKING:  # `--help` must not wait for these
    from ringwatch.settings.root import Settings
    from ringwatch.sources.files.finding import Input
    from ringwatch.sources.files.history import History


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr)


@dataclass
class Inputs:
    paths: "Mapping[str, Sequence[Input]]"  # under "returns", "prices", "holdings" and "trades"
    flags: dict[str, Any]  # for load_settings
    until: str | None = None  # as written
    references: "Mapping[str, Input]" = field(default_factory=dict)  # in place of the settings'
    say: Callable[[str], None] = _to_stderr
    _ids: tuple[list[str], list[str]] = field(default=([], []), init=False, repr=False)
    _names: Reference = field(default_factory=Reference, init=False, repr=False)

    @property
    def given(self) -> bool:
        return any(self.paths.values())

    def last_time(self, settings: "Settings") -> int | None:
        """The last instant that --until admits, in epoch milliseconds."""
        from ringwatch.sources.files.times import Until

        order = settings.files.date_order
        return Until(self.until, settings.bars, order).time if self.until else None

    def read(self, settings: "Settings") -> "History":
        """Read the data, and say what was read."""
        if not self.given:
            raise UserError("no input: give --returns, --prices, --holdings or --trades")
        from ringwatch.sources.files.history import read_history
        from ringwatch.sources.files.reference import columns_used

        # A config file may serve several kinds of run, but an option is meant for this one.
        given = {"accounts": settings.accounts, "instruments": settings.instruments}
        kinds = [kind for kind in ROLES if {**given, **self.references, **self.paths}.get(kind)]
        for role in settings.files.columns:
            if f"files.columns.{role}" in self.flags and all(role not in ROLES[k] for k in kinds):
                raise UserError(f"--column {role}: {' and '.join(kinds)} have no such column")
        history = read_history(
            settings,
            **self.paths,
            until=self.until,
            used_elsewhere=lambda: columns_used(settings, **self.references),
        )
        for line in history.summary:
            self.say(line)
        self._ids, self._names = history.ids(), history.names
        return history

    def reference(self, settings: "Settings") -> Reference:
        """Read the accounts and instruments, and say which ids from `read` they lack."""
        from ringwatch.sources.files.reference import read_reference, unmatched, with_names

        reference = read_reference(settings, self.say, **self.references)
        accounts, instruments = self._ids
        lines = unmatched("accounts", reference.accounts, accounts)
        for line in lines + unmatched("instruments", reference.instruments, instruments):
            self.say(line)
        return with_names(reference, self._names)
