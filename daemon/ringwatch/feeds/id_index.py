"""Numbers for ids, so that feeds and detectors can work on arrays."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Ids(NamedTuple):
    """The index as one run sees it. Codes follow arrival order, so no result may depend on them."""

    names: Sequence[str]  # by code; a code that is not in use has an empty name
    codes: Mapping[str, int]

    @classmethod
    def of(cls, names: Sequence[str]) -> "Ids":
        return cls(names, {name: code for code, name in enumerate(names) if name})
