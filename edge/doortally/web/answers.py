"""JSON in and out, for every route."""

from collections.abc import Mapping
from typing import TypeVar, get_args

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from doortally.config.yamlfile import suggest

T = TypeVar("T")
Query = TypeVar("Query", bound=msgspec.Struct)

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


def query_of(request: Request, kind: type[Query]) -> Query:
    """An empty parameter is the same as none. An unknown or repeated one is refused."""
    known, parameters = kind.__struct_encode_fields__, request.query_params
    for name in parameters:
        if name not in known:
            remedy = suggest(name, known) if known else "leave it out"
            raise HTTPException(400, f"there is no parameter {name[:40]!r}; {remedy}")
        if len(parameters.getlist(name)) > 1:
            raise HTTPException(400, f"`{name}` is given twice; give it once")
    given = {name: value for name, value in parameters.items() if value}
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`")[:200]
    for field in msgspec.structs.fields(kind):
        if f"`{field.name}`" in problem and (choices := _choices(field.type)):
            problem += f"; use one of: {', '.join(choices)}"
    raise HTTPException(400, problem)


def _choices(kind: object) -> list[str]:
    """The words of a `Literal`, which may be optional."""
    return [kind] if isinstance(kind, str) else [word for part in get_args(kind) for word in _choices(part)]
