"""Settings that every feed has."""

from pydantic import Field

from ringwatch.settings.section import Section


class FeedSettings(Section):
    max_accounts: int = Field(2_000_000, ge=2)
    """Accounts beyond this many are refused."""
    coverage_floor: float = Field(0.5, ge=0, lt=1)
    """Coverage has collapsed when less than this share of the usual accounts is reporting."""
