"""The web application: checks each request, calls the service, and puts every error into JSON."""

import logging
import traceback
from collections.abc import Awaitable, Callable
from functools import partial

import jinja2
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from facesig.errors import GalleryError
from facesig.server.access import Access
from facesig.server.form import Form
from facesig.server.limits import Load
from facesig.server.protocol import HEALTH, OPERATIONS, Operation, openapi
from facesig.server.service import FaceService, Refusal

logger = logging.getLogger(__name__)

Endpoint = Callable[[Request], Awaitable[Response]]

# The page's forms can delete people, so no other site may show it in a frame.
_PAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


def application(service: FaceService, access: Access) -> Starlette:
    load, document = Load(), openapi()
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    html = templates.get_template("docs.html").render(document)

    async def post(operation: Operation, request: Request) -> Response:
        with load.body(request) as body:
            form = await Form.read(request.headers, body)
            access.check_key(form.api_key)
            arguments = {name: getattr(form, name) for name in operation.arguments}
            with load.waiting():
                reply = await operation.handler(service, **arguments)
        return JSONResponse({"success": True} | reply)

    async def health(_: Request) -> Response:
        return JSONResponse({"success": True} | await service.health())

    async def page(_: Request) -> Response:
        return HTMLResponse(html, headers={"Content-Security-Policy": _PAGE_POLICY})

    async def schema(_: Request) -> Response:
        return JSONResponse(document)

    gets = {"/": page, "/docs": page, "/openapi.json": schema, HEALTH: health}
    routes = [Route(path, _guarded(endpoint, access)) for path, endpoint in gets.items()]
    routes += [
        Route(operation.path + slash, _guarded(partial(post, operation), access), methods=["POST"])
        for operation in OPERATIONS
        for slash in ("", "/")  # clients use both, and not all follow a redirect
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _error_reply})


def _guarded(endpoint: Endpoint, access: Access) -> Endpoint:
    """Refuse web pages' requests, and give each failure its status."""

    async def guarded(request: Request) -> Response:
        access.check_source(request.headers)
        try:
            return await endpoint(request)
        except HTTPException:
            raise
        except ClientDisconnect as error:
            raise HTTPException(400, "the request broke off") from error
        except Refusal as error:
            raise HTTPException(400, str(error)) from error
        except (GalleryError, OSError) as error:
            raise HTTPException(503, str(error)) from error
        except Exception as error:
            # Its message is left out of the log, since it could hold a name.
            where = traceback.extract_tb(error.__traceback__)[-1]
            kind = type(error).__name__
            logger.error("unexpected %s at %s:%s", kind, where.filename, where.lineno)
            raise HTTPException(500, f"unexpected {kind}: {error}") from error

    return guarded


async def _error_reply(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"success": False, "error": error.detail}, error.status_code, error.headers)
