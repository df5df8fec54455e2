"""Videos go straight to the disk. Streamlit's own uploads would be held in memory."""

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from app.addresses import UPLOAD_PATH
from app.errors import UserError
from app.services import uploads
from app.services.site import Site


def upload_routes(site: Site) -> list[Route]:
    async def receive(request: Request) -> Response:
        batch, name = request.path_params["batch"], request.query_params.get("name", "")
        await receive_upload(site, request, batch, name)
        return Response(status_code=204)

    return [Route(UPLOAD_PATH, receive, methods=["PUT"])]


async def receive_upload(site: Site, request: Request, batch: str, name: str) -> None:
    size = request.headers.get("content-length", "")
    if not size.isdecimal() or "transfer-encoding" in request.headers:
        raise HTTPException(411, "An upload must state its length.")
    try:
        with uploads.receiving(site, batch, name, int(size)) as file:
            async for part in request.stream():
                await run_in_threadpool(file.write, part)
    except UserError as error:
        raise HTTPException(413, str(error)) from error
    except OSError as error:
        raise HTTPException(507, f"{name} cannot be stored: {error.strerror}.") from error
    except ClientDisconnect as error:
        raise HTTPException(400) from error
