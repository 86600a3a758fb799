"""The demo's alerts, written for a person."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from shlex import quote
from textwrap import fill
from typing import Any

import msgspec
from rich.console import Console
from rich.text import Text

from ringwatch.cli.terminal import note
from ringwatch.reference import Account, Reference
from ringwatch.sinks.local import why_held

_STYLES = {"info": "bold cyan", "warning": "bold yellow", "critical": "bold red"}


class Narrator:
    def __init__(self, reference: Reference, *, as_json: bool) -> None:
        self._accounts, self._as_json = reference.accounts, as_json
        self._console = Console(highlight=False, markup=False)
        self._counts: Counter[bool] = Counter()

    def introduce(self, console_url: str) -> None:
        note(
            f"Watching a made-up market of {len(self._accounts)} funds, some of which are about to "
            "act together. Ctrl-C stops it.\n"
            f"Console: {console_url}/   Metrics: {console_url}/metrics\n"
            "The first start after an install takes longer, while the detectors compile.\n"
        )

    def show(self, written: str, url: str) -> None:
        event = msgspec.json.decode(written)
        data, held = event["data"], why_held(event)
        self._counts[bool(held)] += 1
        if self._as_json:
            if not held:
                self._console.out(written)
            return
        verdict = (
            ("HELD BACK", "bold dim")
            if held
            else (data["severity"].upper(), _STYLES[data["severity"]])
        )
        where = f"{data['detector']}, {data['group']}" if data["members"] else event["subject"]
        lines = [data["summary"]]
        for label in ("members", "joined", "left"):
            if data.get(label):
                lines.append(f"{label.capitalize()}: {', '.join(map(self._name, data[label]))}")
        lines += self._trading(data)
        if others := data.get("evidence", {}).get("corroborated_by"):
            lines.append(f"Another detector sees them too, as {', '.join(others)}.")
        if held:
            lines.append(f"Stored for review but not sent, because {held}.")
        self._console.print(
            Text.assemble(verdict, f"  {event['type']}  ", (f"{where}, {event['time']}", "dim")),
            soft_wrap=True,
        )
        width = min(self._console.width, 100)
        for line in lines:
            text = fill(line, width, initial_indent="  ", subsequent_indent="  ")
            self._console.out(text, style="dim" if held else None)
        self._console.out(f"  {url}\n", style="dim")

    def conclude(self, state: Path | None) -> None:
        keep = f" Review them with: ringwatch serve --state {quote(str(state))}" if state else ""
        note(f"Alerts: {self._counts[False]} raised, {self._counts[True]} held back.{keep}")

    def _trading(self, data: dict[str, Any]) -> Iterator[str]:
        if leaders := [name for name, side in data.get("sides", {}).items() if side == "leader"]:
            yield f"Trading first: {', '.join(map(self._name, leaders))}"
        if money := data.get("evidence", {}).get("money"):
            yield f"They traded {money['traded']:,.0f}, and gained {money['gained']:,.0f}."

    def _name(self, account: str) -> str:
        name, affiliation, *_ = self._accounts.get(account, Account(account))
        return f"{name} ({affiliation})" if affiliation else name
