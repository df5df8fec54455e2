"""What a load balancer and Prometheus ask for."""

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from app.addresses import HEALTH_PATH
from app.services.metrics import registry_of
from app.services.site import Site

METRICS_PATH = "/metrics"


def monitoring_routes(site: Site) -> list[Route]:
    registry = registry_of(site)

    async def health(_request: Request) -> Response:
        """The guard has just read the database, so a request that gets here shows that it works."""
        return PlainTextResponse("ok", headers={"Cache-Control": "no-store"})

    def metrics(_request: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return [Route(HEALTH_PATH, health), Route(METRICS_PATH, metrics)]
