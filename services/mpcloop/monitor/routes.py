"""The monitor's HTTP routes. They use only the store, so any replica gives the same answer."""

from collections.abc import Callable, Coroutine, Mapping
from functools import lru_cache, partial
from pathlib import Path as FilePath
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse
from fastapi.routing import APIRoute
from prometheus_client import generate_latest

from mpcloop.monitor import bodies, costs, episodes, plants, views
from mpcloop.monitor.meter import Meter
from mpcloop.monitor.metrics import Collector, group_names
from mpcloop.problem import Array, InputError, Model
from mpcloop.store import Conflict, Group, Store, StoreError

Guard = Callable[..., Any] | None
ThetaCheck = Callable[[str, Array, Group], None]
Limit = Annotated[int, Query(ge=1, le=1000)]

FOLLOWED_GROUPS = 16  # whose episodes stay summed between requests
STATIC = {file.name: file for file in FilePath(__file__).with_name("static").iterdir()}
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
FAILURES: dict[int | str, dict[str, Any]] = {
    status: {"model": bodies.Failure, "description": meaning}
    for status, meaning in {
        400: "The body cannot be read",
        401: "A token is missing or wrong",
        403: "The caller may not do this",
        404: "There is no such problem or plant",
        409: "The versions do not allow this now",
        422: "Bad input",
        503: "The store is unavailable",
    }.items()
}


class TranslatingRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return partial(_translated, super().get_route_handler())


async def _translated(handler: Callable, request: Request) -> Response:
    try:
        return await handler(request)
    except RequestValidationError as error:
        first = error.errors()[0]
        field = next((part for part in first["loc"][1:] if isinstance(part, str)), "body")
        unread = isinstance(error.body, bytes)
        reason = "send it as Content-Type: application/json" if unread else first["msg"]
        return JSONResponse({"detail": f"{field}: {reason}", "field": field}, 422)
    except InputError as error:
        return JSONResponse({"detail": str(error), "field": error.field}, 422)
    except StoreError as error:
        return JSONResponse({"detail": str(error)}, 409 if isinstance(error, Conflict) else 503)


def router(
    store: Store,
    models: Mapping[str, Model],
    meter: Meter,
    check_theta: ThetaCheck,
    read: Guard = None,
    operate: Guard = None,
) -> APIRouter:
    """`read` guards what shows data, and `operate` what changes it. The page itself is open."""

    def find(
        name: Annotated[str, Path(examples=list(models))],
        group: Annotated[str, Query(description="The plants that share one θ.")] = "default",
    ) -> Group:
        if name not in models:
            raise HTTPException(404, f"there is no problem {name!r:.60}")
        return store.group(models[name].schema, group)

    whole = APIRouter()
    whole.include_router(_reading(_guarded(read), find, store, models, meter))
    whole.include_router(_operating(_guarded(operate), find, check_theta))

    @whole.get("/", include_in_schema=False)
    @whole.get("/static/{file}", include_in_schema=False)
    def page(file: str = "index.html") -> FileResponse:
        if file not in STATIC:
            raise HTTPException(404)
        return FileResponse(STATIC[file], headers=PAGE_HEADERS)

    return whole


def _guarded(guard: Guard) -> APIRouter:
    guards = [Depends(guard)] if guard else []
    return APIRouter(route_class=TranslatingRoute, dependencies=guards, responses=FAILURES)


def _reading(
    api: APIRouter, find: Callable, store: Store, models: Mapping[str, Model], meter: Meter
) -> APIRouter:
    schemas, found = [model.schema for model in models.values()], Depends(find)

    @lru_cache(FOLLOWED_GROUPS)
    def episode_log(name: str, group: str) -> episodes.EpisodeLog:
        return episodes.EpisodeLog(models[name], store.group(models[name].schema, group))

    @api.get("/metrics", tags=["watching"], responses={200: {"content": {"text/plain": {}}}})
    def metrics() -> PlainTextResponse:
        """Prometheus metrics for all replicas, whichever is asked."""
        text = generate_latest(Collector(store, meter, schemas))
        return PlainTextResponse(text, media_type="text/plain; version=0.0.4")

    @api.get("/v1/problems", tags=["watching"])
    def list_problems() -> list[bodies.ProblemInfo]:
        """The problems that are served, with their names and groups."""
        return [views.problem(schema, group_names(store, schema)) for schema in schemas]

    @api.get("/v1/problems/{name}/theta", tags=["theta"])
    def get_theta(group: Group = found) -> bodies.Theta:
        """The stable version of θ, its initial values, and any candidate or pending version."""
        return views.theta(group.schema, group.head())

    @api.get("/v1/problems/{name}/theta/history", tags=["theta"])
    def list_versions(limit: Limit = 100, group: Group = found) -> list[bodies.VersionInfo]:
        """The versions of θ, newest first."""
        return [views.version(group.schema, version) for version in group.history(limit)]

    @api.get("/v1/problems/{name}/learning", tags=["learning"])
    def get_learning(limit: Limit = 50, group: Group = found) -> bodies.Learning:
        """The learner's state, the store's size, and the latest decisions with their evidence."""
        return views.learning(group, limit)

    @api.get("/v1/problems/{name}/plants", tags=["watching"])
    def list_plants(group: Group = found) -> list[bodies.PlantInfo]:
        """The plants that have sent the group's most recent steps."""
        return plants.plants(group)

    @api.get("/v1/problems/{name}/plants/path", tags=["watching"])
    def get_path(id: str, group: Group = found) -> bodies.Path:
        """A plant's recent states and actions, its latest plan, and their bounds."""
        if (path := plants.path(group, id)) is None:
            raise HTTPException(404, f"there are no recent steps of plant {id!r:.60}")
        return path

    @api.get("/v1/problems/{name}/costs", tags=["watching"])
    def get_costs(
        last: Annotated[int, Query(ge=0, le=costs.SAMPLE)] = 0, group: Group = found
    ) -> bodies.Costs:
        """Cost by time, term and version, over the `last` steps or else a sample of all."""
        return costs.costs(models[group.schema.name], group, last)

    @api.get("/v1/problems/{name}/episodes", tags=["watching"])
    def list_episodes(
        limit: Annotated[int, Query(ge=1, le=episodes.KEPT)] = 100,
        spread: Annotated[bool, Query(description="An even sample, not the newest.")] = False,
        group: Group = found,
    ) -> bodies.Episodes:
        """What each ended episode cost in total, and the means for each version of θ."""
        return episode_log(group.schema.name, group.name).episodes(limit, spread)

    @api.get("/v1/problems/{name}/service", tags=["watching"])
    def get_service(group: Group = found) -> bodies.Service:
        """Latency, counts and the cost of exploration, over all workers and groups."""
        return views.service(group.schema.name, list(meter.reports().values()))

    return api


def _operating(api: APIRouter, find: Callable, check: ThetaCheck) -> APIRouter:
    found = Depends(find)

    @api.put("/v1/problems/{name}/theta", tags=["theta"])
    def put_theta(new: bodies.NewTheta, group: Group = found) -> bodies.Theta:
        """Put a new θ in force at once, if it is within bounds and solves recent states."""
        head = group.put(new.theta, new.reason, lambda flat: check(group.schema.name, flat, group))
        return views.theta(group.schema, head)

    @api.post("/v1/problems/{name}/theta/rollback", tags=["theta"])
    def roll_back(to: bodies.Choice | None = None, group: Group = found) -> bodies.Theta:
        """Publish a copy of `version`; by default, of the one that was in force before."""
        return views.theta(group.schema, group.rollback(to.version if to else None))

    @api.post("/v1/problems/{name}/theta/approve", tags=["theta"])
    def approve(which: bodies.Choice | None = None, group: Group = found) -> bodies.Theta:
        """Let the pending version through, provided that it is `version` if that is given."""
        return views.theta(group.schema, group.approve(which.version if which else None))

    @api.post("/v1/problems/{name}/learning/pause", tags=["learning"])
    def pause(group: Group = found) -> bodies.Learning:
        """Keep θ as it is and stop exploring. Steps are still stored."""
        group.pause()
        return views.learning(group)

    @api.post("/v1/problems/{name}/learning/resume", tags=["learning"])
    def resume(group: Group = found) -> bodies.Learning:
        """Learn and explore again."""
        group.resume()
        return views.learning(group)

    return api
