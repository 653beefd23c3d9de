"""DeepStack's face routes: one table, from which the server and its OpenAPI page are made."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import facesig
from facesig.server import limits
from facesig.server.form import MAX_NAME, MULTIPART, URL_ENCODED
from facesig.server.service import UNKNOWN, FaceService, Reply

Schema = dict[str, Any]


class Operation(NamedTuple):
    """One route.

    Attributes:
        arguments: the properties of `Form` that `handler` takes.
        reply: the schema of each of the reply's fields, besides `success`.
    """

    path: str
    summary: str
    handler: Callable[..., Awaitable[Reply]]
    arguments: tuple[str, ...]
    reply: dict[str, Schema]


def _typed(kind: str | list[str], description: str, **more: Any) -> Schema:
    return {"type": kind, "description": description, **more}


def _object(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _fraction(description: str) -> Schema:
    return _typed("number", description, minimum=0, maximum=1)


def _predictions(**fields: Schema) -> dict[str, Schema]:
    edges = ("x_min", "y_min", "x_max", "y_max")
    fields |= dict.fromkeys(edges, _typed("integer", "An edge of the box, in the upright photo."))
    fields["reason"] = _typed(_TEXT, "Why the face gets no name, unless it just matches nobody.")
    fields["covered"] = _typed("array", "The hidden parts, such as eyes.", items={"type": "string"})
    return {"predictions": _typed("array", "The faces, the main one first.", items=_object(fields))}


_TEXT = ["string", "null"]
_FILE = _typed("string", "A photo.", format="binary")
_REGISTERED = {
    "status": _typed("string", "added, unchanged, moved from another name, or skipped."),
    "reason": _typed(_TEXT, "Why it was skipped, or what to know of it."),
    "also": _typed(_TEXT, "Another person whom this face matches."),
}
_OPTIONAL = ("min_confidence", "api_key")
_FIELDS = {  # by the property of `Form` that reads them
    "image": {"image": _FILE},
    "images": {"image": _FILE | {"description": "A photo. Add more files under any field name."}},
    "image_pair": {"image1": _FILE, "image2": _FILE},
    "userid": {"userid": _typed("string", "The person's name.", minLength=1)},
    "new_userid": {
        "userid": _typed("string", f"Not {UNKNOWN} or nobody.", minLength=1, maxLength=MAX_NAME)
    },
    "min_confidence": {"min_confidence": _fraction("The least confidence to accept, 0 to 1.")},
    "api_key": {"api_key": _typed("string", "The server's FACESIG_API_KEY, if it has one.")},
}
_ERRORS = {
    400: "The input is bad, or the photo can't be used.",
    401: "The key is wrong or missing.",
    403: "The server has no key, and the Host or Origin is foreign.",
    408: f"The body took over {limits.SEND_SECONDS} s to arrive.",
    413: f"The body is over {limits.MAX_BODY // 10**6} MB.",
    429: f"{limits.MAX_WAITING} requests or {limits.MAX_HELD // 10**6} MB are waiting already.",
    503: "The gallery is busy with a command, or can't be read.",
}

OPERATIONS = (
    Operation(
        "/v1/vision/face",
        "Find the faces in a photo",
        FaceService.detect,
        ("image", "min_confidence"),
        _predictions(confidence=_fraction("How sure the detector is that this is a face.")),
    ),
    Operation(
        "/v1/vision/face/recognize",
        "Name the faces in a photo",
        FaceService.recognize,
        ("image", "min_confidence"),
        _predictions(
            userid=_typed("string", f"The person's name, or {UNKNOWN}."),
            confidence=_fraction(f"From 0.8 for a name, and 0 for {UNKNOWN}."),
        ),
    ),
    Operation(
        "/v1/vision/face/register",
        "Add photos to a person",
        FaceService.register,
        ("new_userid", "images"),
        {
            "message": _typed("string", "What was done."),
            "photos": _typed("array", "What became of each photo.", items=_object(_REGISTERED)),
        },
    ),
    Operation(
        "/v1/vision/face/list",
        "List the people",
        FaceService.names,
        (),
        {"faces": _typed("array", "Their names.", items={"type": "string"})},
    ),
    Operation(
        "/v1/vision/face/delete",
        "Erase a person",
        FaceService.delete,
        ("userid",),
        {"removed": _typed("integer", "How many entries had that name.")},
    ),
    Operation(
        "/v1/vision/face/match",
        "Compare the main faces of two photos",
        FaceService.match,
        ("image_pair",),
        {
            "similarity": _fraction("From 0.8 for a match, and otherwise under 0.45."),
            "reason": _typed(_TEXT, "Why the two can't be told to be one person or two."),
        },
    ),
)
HEALTH = "/health"


def openapi() -> Schema:
    """Give the OpenAPI document."""
    health = {
        "summary": "Check that the server runs and can read its gallery",
        "responses": _responses({"status": _typed("string", "ok")}),
    }
    paths = {operation.path: {"post": _described(operation)} for operation in OPERATIONS}
    return {
        "openapi": "3.1.0",
        "info": {"title": "facesig", "version": facesig.__version__},
        "paths": paths | {HEALTH: {"get": health}},
    }


def _described(operation: Operation) -> Schema:
    arguments = (*operation.arguments, "api_key")
    fields = {name: schema for one in arguments for name, schema in _FIELDS[one].items()}
    required = [name for name in fields if name not in _OPTIONAL]
    has_files = any(schema.get("format") == "binary" for schema in fields.values())
    kinds = [MULTIPART] if has_files else [MULTIPART, URL_ENCODED]
    form = {"schema": _object(fields) | {"required": required}}
    return {
        "operationId": operation.handler.__name__,
        "summary": operation.summary,
        "requestBody": {"required": bool(required), "content": dict.fromkeys(kinds, form)},
        "responses": _responses(operation.reply),
    }


def _responses(reply: dict[str, Schema]) -> Schema:
    def response(description: str, fields: dict[str, Schema]) -> Schema:
        schema = _object({"success": _typed("boolean", "Whether it was done.")} | fields)
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    failure = {"error": _typed("string", "The cause.")}
    errors = {str(status): response(meaning, failure) for status, meaning in _ERRORS.items()}
    return {"200": response("Done.", reply)} | errors
