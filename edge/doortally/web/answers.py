"""JSON in and out, for every route."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

T = TypeVar("T")

MAX_BODY_BYTES = 64 * 1024


def answer(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def refusal(error: HTTPException) -> Response:
    return answer({"error": error.detail}, error.status_code, error.headers)


async def body_of(request: Request, kind: type[T]) -> T:
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"the request is over {MAX_BODY_BYTES} bytes")
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError, ClientDisconnect) as error:
        raise HTTPException(400, str(error)[:200]) from None


def query_of(request: Request, kind: type[T]) -> T:
    """An empty parameter is the same as none."""
    given = {name: value for name, value in request.query_params.items() if value}
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(400, str(error).replace("`$.", "`")[:200]) from None
