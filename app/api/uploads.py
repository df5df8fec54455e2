"""Videos go straight to the disk. Streamlit's own uploads would be held in memory."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from app.addresses import UPLOAD_PATH
from app.errors import UserError
from app.services import uploads
from app.services.site import Site


def upload_routes(site: Site) -> list[Route]:
    async def receive(request: Request) -> Response:
        batch, name = request.path_params["batch"], request.query_params.get("name", "")
        size = request.headers.get("content-length", "")
        if not size.isdecimal() or "transfer-encoding" in request.headers:
            return PlainTextResponse("An upload must state its length.", 411)
        try:
            with uploads.receiving(site, batch, name, int(size)) as file:
                async for part in request.stream():
                    await run_in_threadpool(file.write, part)
        except UserError as error:
            return PlainTextResponse(str(error), 413)
        except OSError as error:
            return PlainTextResponse(f"{name} cannot be stored: {error.strerror}.", 507)
        except ClientDisconnect:
            return Response(status_code=400)
        return Response(status_code=204)

    return [Route(UPLOAD_PATH, receive, methods=["PUT"])]
