"""The HTTP endpoints."""

import contextlib
from collections.abc import AsyncIterator, Callable

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from streamclust.engine.view import EngineView
from streamclust.errors import StreamclustError
from streamclust.output.page import page
from streamclust.web.live import Live
from streamclust.web.lookups import Lookups, Service, token_of
from streamclust.web.metrics import Collector, FigureCollector
from streamclust.web.status import Status
from streamclust.web.supports import Supports


@contextlib.asynccontextmanager
async def serving(
    view: Callable[[], EngineView], status: Status, service: Service | None = None
) -> AsyncIterator[str]:
    """Yields the address."""
    settings, registry = view().settings, CollectorRegistry()
    supports = Supports(view)
    registry.register(Collector(view, status, supports))
    ProcessCollector(registry=registry)
    live, html = Live(view, status), page()
    registry.register(FigureCollector(live.figures))

    async def metrics(_: web.Request) -> web.Response:
        await live.figures.update()
        await supports.update()  # last, as it holds for the model in use only until the next wait
        kind = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=generate_latest(registry), headers={"Content-Type": kind})

    async def health(_: web.Request) -> web.Response:
        return _verdict(status.unhealthy)

    async def readiness(_: web.Request) -> web.Response:
        return _verdict(status.unhealthy or status.not_ready)

    async def clusters(_: web.Request) -> web.Response:
        return _shown(await live.json(), "application/json")

    async def home(_: web.Request) -> web.Response:
        return _shown(html, "text/html")

    application = web.Application()
    routes = {
        "/": home,
        "/metrics": metrics,
        "/healthz": health,
        "/readyz": readiness,
        "/api/clusters": clusters,
    }
    application.add_routes(web.get(path, handler) for path, handler in routes.items())
    lookups = Lookups(view, service or Service(token_of(settings)))
    application.add_routes(web.get(path, handler) for path, handler in lookups.routes.items())
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            raise StreamclustError(
                f"cannot serve on {settings.host}:{settings.port} ({error.strerror}): set --port"
            ) from None
        yield f"http://{settings.host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def _shown(body: bytes, kind: str) -> web.Response:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return web.Response(body=body, content_type=kind, charset="utf-8", headers=headers)


def _verdict(problem: str | None) -> web.Response:
    return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)
