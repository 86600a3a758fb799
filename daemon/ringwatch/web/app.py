"""The console and the API, as one ASGI app."""

from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from ringwatch import __version__
from ringwatch.settings.http import HttpSettings
from ringwatch.store.database import Database
from ringwatch.web import api, exports, forms, lookup_pages, pages
from ringwatch.web.context import Inquiries, RequestContext
from ringwatch.web.guard import Guard
from ringwatch.web.problems import EXPECTED, answer_problem
from ringwatch.web.query_check import check_api_query, check_page_query
from ringwatch.web.sign_in import SignIn


def create_app(database: Database, settings: HttpSettings, engine: Inquiries) -> FastAPI:
    app = FastAPI(
        title="Ringwatch",
        version=__version__,
        redirect_slashes=False,  # its redirects would lose a proxy's scheme and prefix
        openapi_url=f"{api.API}/openapi.json",
        # These two pages load scripts from other sites.
        docs_url=None,
        redoc_url=None,
    )
    sign_in = SignIn(settings, database)
    app.state.context = RequestContext(database, settings, sign_in, engine)
    app.add_middleware(Guard, settings=settings, sign_in=sign_in, refuse=answer_problem)
    for kind in EXPECTED:
        app.add_exception_handler(kind, answer_problem)
    for router in (pages.router, lookup_pages.router, forms.router):
        app.include_router(router, dependencies=[Depends(check_page_query)])
    for router in (api.router, exports.router):
        app.include_router(router, dependencies=[Depends(check_api_query)])
    app.mount("/static", StaticFiles(packages=[("ringwatch.web", "static")]))
    return app
