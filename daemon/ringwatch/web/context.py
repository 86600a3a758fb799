"""What every handler works with."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from sqlite3 import Connection
from typing import TYPE_CHECKING, Annotated, Any, Protocol

from fastapi import Depends, HTTPException, Request

from ringwatch.errors import UserError
from ringwatch.settings.http import HttpSettings
from ringwatch.store.database import Database
from ringwatch.web.sign_in import SignIn
from ringwatch.web.storage import reading

if TYPE_CHECKING:
    from ringwatch.engine.ingestion import Market


class Inquiries(Protocol):
    """The questions that need the market's data, and not just the stored alerts."""

    @property
    def market(self) -> "Market": ...

    def explain(self, account: str) -> dict[str, Any]: ...

    def compare(self, accounts: Sequence[str]) -> dict[str, Any]: ...


@dataclass(frozen=True)
class RequestContext:
    database: Database
    settings: HttpSettings
    sign_in: SignIn
    engine: Inquiries

    def read(self) -> AbstractContextManager[Connection]:
        return reading(self.database)

    def compare(self, accounts: Sequence[str]) -> dict[str, Any]:
        try:
            return self.engine.compare(accounts)
        except UserError as error:
            raise HTTPException(422, f"account: {error}") from None


def context_of(request: Request) -> RequestContext:
    context: RequestContext = request.app.state.context
    return context


async def _without_a_thread(request: Request) -> RequestContext:
    return context_of(request)


Context = Annotated[RequestContext, Depends(_without_a_thread)]
