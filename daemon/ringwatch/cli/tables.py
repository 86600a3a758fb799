"""Groups and accounts, laid out for a person."""

import shutil
import textwrap
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from ringwatch.cli.terminal import printable
from ringwatch.reference import Account, Reference
from ringwatch.tracking.alerts import Alert

_MOST_MEMBERS = 30
_VERDICTS = {
    "related": "more alike than chance explains",
    "explained": "alike, for a plain reason",
    "unrelated": "no more alike than chance explains",
    "unknown": "not tested",
}
_ANSWERS = {
    True: "These accounts appear related. The p-values hold only if you chose them in advance.",
    False: "Nothing here shows that these accounts are related.",
    None: "No detector could test these accounts.",
}


def print_groups(groups: Sequence[Alert], reference: Reference) -> None:
    if not groups:
        print("No groups found.")
        return
    rows = [("GROUP", "DETECTOR", "PRIORITY", "SIZE", "SEVERITY", "P-VALUE", "MEMBERS")]
    for group in groups:
        p_value = _p_value(group.data["evidence"]["log10_p"])
        size = str(len(group.members))
        priority, severity = str(group.data["priority"]), group.data["severity"]
        rows.append((group.subject, str(group.detector), priority, size, severity, p_value, ""))
    header, *openings = _aligned(rows)
    indent = header.index("MEMBERS")
    width = max(shutil.get_terminal_size((120, 0)).columns - indent, 30)
    print(header)
    for group, opening in zip(groups, openings, strict=True):
        lines = _members(group.members, reference, width)
        lines += textwrap.wrap(printable(group.data["summary"]), width)
        if group.data["suppressed"]:
            lines += textwrap.wrap(printable(f"Held back: {group.data['suppressed']}."), width)
        print(opening.ljust(indent) + ("\n" + " " * indent).join(lines), end="\n\n")
    held = sum(bool(group.data["suppressed"]) for group in groups)
    known = f", of which the last {held:,} are explained" if held else ""
    print(f"{len(groups):,} group{'s' * (len(groups) > 1)}{known}.")


def print_explanation(explanation: dict[str, Any]) -> None:
    print(_aligned([_identity(explanation)])[0])
    for detector, part in explanation["detectors"].items():
        as_of = f", as of {_date(part['time'])}" if part["time"] else ""
        print(f"\n{detector.capitalize()}{as_of}")
        if part["reason"]:
            print("  " + "Left out. " * (part["status"] == "left_out") + part["reason"])
        elif not part["groups"]:
            print("  Watched, and in no group.")
        for group in part["groups"]:
            others = [m for m in group["members"] if m != explanation["account"]]
            listed = " ".join(_members(others, Reference(), 10_000))
            # A scan is one run, so it cannot say when a group formed.
            since = f" since {_date(group['since'])}" * (group["since"] != part["time"])
            print(f"  In group {group['group']}{since}, with {listed}")
        if part["nearest"]:
            print("  Nearest accounts, by similarity (1 is identical):")
            rows = [(f"{near['similarity']:.2f}", *_identity(near)) for near in part["nearest"]]
            print("\n".join(f"    {line}" for line in _aligned(rows)))


def print_comparison(comparison: dict[str, Any]) -> None:
    print("\n".join(_aligned([_identity(account) for account in comparison["accounts"]])))
    for detector, part in comparison["detectors"].items():
        as_of = f", as of {_date(part['time'])}" if part["time"] else ""
        p_value = "" if part["log10_p"] is None else f" (p-value {_p_value(part['log10_p'])})"
        print(f"\n{detector.capitalize()}{as_of}: {_VERDICTS[part['status']]}{p_value}")
        cause = f" This may be no news: {part['explained_by']}." if part["explained_by"] else ""
        text = printable(part["summary"] + cause)
        print(textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="  "))
    print(f"\n{_ANSWERS[comparison['related']]}")


def _members(members: Sequence[str], reference: Reference, width: int) -> list[str]:
    shown = members[:_MOST_MEMBERS]
    if any(member in reference.accounts for member in shown):
        facts = [(m, reference.accounts.get(m, Account())._asdict()) for m in shown]
        lines = _aligned([_identity({"account": member} | fact) for member, fact in facts])
    else:
        lines = textwrap.wrap(printable(", ".join(shown)), width, break_on_hyphens=False)
    return lines + [f"and {len(members) - len(shown):,} more"] * (len(shown) < len(members))


def _identity(facts: dict[str, Any]) -> tuple[str, ...]:
    tracker = "(index tracker)" if facts["passive"] else ""
    return facts["account"], facts["name"], facts["affiliation"], tracker


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Pad by display width, because a Chinese character takes two columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def _p_value(log10_p: float) -> str:
    """From the logarithm, because the p-value itself can be too small for a float."""
    return f"{10 ** min(log10_p, 0):.1g}" if log10_p > -99 else "<1e-99"


def _date(time: str) -> str:
    return time.removesuffix("T00:00:00Z")
