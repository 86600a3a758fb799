"""What the accounts and instruments files say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Account(NamedTuple):
    name: str = ""
    affiliation: str = ""
    passive: bool = False
    portfolio: str = ""  # accounts that share it, such as share classes, count as one


class Instrument(NamedTuple):
    name: str = ""
    sector: str = ""


@dataclass(frozen=True)
class Reference:
    accounts: Mapping[str, Account] = field(default_factory=dict)
    instruments: Mapping[str, Instrument] = field(default_factory=dict)
