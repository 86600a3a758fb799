"""The API's routes that give a file to keep."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from sqlite3 import Connection
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse, StreamingResponse

from ringwatch.store.queries import alerts, cases, reviews
from ringwatch.store.queries.paging import NotFound, Page
from ringwatch.store.queries.queue import Queue
from ringwatch.web import spreadsheet
from ringwatch.web.api import API, Problem
from ringwatch.web.case_view import current_alert, view_case
from ringwatch.web.context import Context, RequestContext
from ringwatch.web.queries import AlertQuery, CaseQuery, LogQuery
from ringwatch.web.rendering import render

Item = TypeVar("Item")
_PIECE = 500  # rows in one transaction, so that a slow download does not hold up checkpoints
router = APIRouter(prefix=API, responses={"4XX": {"model": Problem}})


class CaseExport(CaseQuery):
    rows: Literal["cases", "alerts"] = "cases"


@router.get("/cases.csv", response_class=StreamingResponse)
def export_cases(context: Context, query: Annotated[CaseExport, Query()]) -> StreamingResponse:
    """Every case that the filters admit, or with `rows=alerts` their alerts, for a spreadsheet."""
    with context.read() as sql:
        keys = Queue(sql, query.filters).numbers(query.sort)
        if query.rows == "alerts":
            keys = [seq for number in keys for seq in cases.alerts_of_case(sql, number)]
    if query.rows == "cases":
        return _csv("cases", spreadsheet.CASES, _in_pieces(context, keys, cases.load_cases))
    items = _in_pieces(context, keys, lambda sql, seqs: alerts.load_items(sql, seqs, members=-1))
    return _csv("alerts", spreadsheet.ALERTS, items)


@router.get("/alerts.csv", response_class=StreamingResponse)
def export_alerts(context: Context, query: Annotated[AlertQuery, Query()]) -> StreamingResponse:
    """Every alert that the filters admit, for a spreadsheet."""

    def read(sql: Connection, before: int) -> Page[alerts.AlertItem]:
        return alerts.list_alerts(sql, query.selection, _PIECE, before, members=-1)

    return _csv("alerts", spreadsheet.ALERTS, _every_page(context, query.before, read))


@router.get("/reviews.csv", response_class=StreamingResponse)
def export_log(context: Context, query: Annotated[LogQuery, Query()]) -> StreamingResponse:
    """Every entry of the review log that the filters admit, for a spreadsheet."""

    def read(sql: Connection, before: int) -> Page[reviews.LogEntry]:
        return reviews.list_log(sql, query.filters, _PIECE, before)

    return _csv("reviews", spreadsheet.LOG, _every_page(context, query.before, read))


@router.get("/cases/{id:path}", response_class=HTMLResponse)
def export_case(request: Request, context: Context, id: str) -> HTMLResponse:
    """A case as one self-contained file. Give its id, or that of the alert to show first."""
    with context.read() as sql:
        with suppress(NotFound):
            id = current_alert(sql, id)
        view = view_case(sql, id, export=True)
    page = render(request, "export.html", view=view, export=True)
    page.headers.update(_saved_as(f"case-{view.case.id}", "html"))
    return page


def _in_pieces(
    context: RequestContext, keys: list[int], load: Callable[[Connection, list[int]], list[Item]]
) -> Iterator[list[Item]]:
    for start in range(0, len(keys), _PIECE):
        with context.read() as sql:
            items = load(sql, keys[start : start + _PIECE])
        yield items


def _every_page(
    context: RequestContext, before: int | None, read: Callable[[Connection, int], Page[Item]]
) -> Iterator[list[Item]]:
    while before:
        with context.read() as sql:
            page = read(sql, before)
        yield page.items
        before = page.next


def _csv(
    name: str, columns: spreadsheet.Columns[Item], pieces: Iterator[list[Item]]
) -> StreamingResponse:
    text = spreadsheet.write_csv(columns, pieces)
    return StreamingResponse(text, headers=_saved_as(name, "csv"), media_type="text/csv")


def _saved_as(name: str, extension: str) -> dict[str, str]:
    plain = re.sub(r"[^A-Za-z0-9-]", "_", name)
    return {"Content-Disposition": f'attachment; filename="ringwatch-{plain}.{extension}"'}
