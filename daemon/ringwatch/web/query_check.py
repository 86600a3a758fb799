"""Refusing what a query asks for and would not get."""

from fastapi import HTTPException, Request

_EARLIER_TIME = ("as_of", "until")


async def check_page_query(request: Request) -> None:
    """Other unknown names pass, because Grafana and chat tools add their own to links."""
    for name in _EARLIER_TIME:
        if name in request.query_params:
            raise HTTPException(
                422,
                f"{name}: the console and the API answer only for the present. For an earlier "
                "time, use `ringwatch explain` or `ringwatch compare` with --until, or serve the "
                "state of a `ringwatch replay --until`.",
            )


async def check_api_query(request: Request) -> None:
    await check_page_query(request)
    if not request.query_params:
        return
    described = request.app.openapi()["paths"][request.scope["route"].path_format]
    parameters = described[request.method.lower()].get("parameters", ())
    known = [parameter["name"] for parameter in parameters if parameter["in"] == "query"]
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise HTTPException(422, f"{name[:100]}: unknown parameter. This route takes {takes}.")
