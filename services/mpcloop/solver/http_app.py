"""The HTTP application: `solve` and `step`, probes, and the monitor behind the tokens."""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel

from mpcloop.monitor.routes import router
from mpcloop.solver.http_bodies import Refusal, SolveAnswer, SolveBody, StepAnswer, StepBody
from mpcloop.solver.http_control import HttpControl
from mpcloop.solver.http_guard import Guard
from mpcloop.solver.service import Service
from mpcloop.solver.settings import Tokens
from mpcloop.solver.solvability import check_solvable
from mpcloop.store import Group, Store
from mpcloop_client.errors import Denied

REFUSALS: dict[int | str, Any] = {
    status: {"model": Refusal} for status in (401, 403, 404, 409, 413, 422, 429, 503)
}
BEARER = HTTPBearer(auto_error=False)  # only to put the scheme in the OpenAPI document


def application(service: Service, control: HttpControl, store: Store, tokens: Tokens) -> Guard:
    app = FastAPIOffline(title="mpcloop", version=version("mpcloop"), redoc_url=None)
    _add_control(app, control, "solve", "Solve once; nothing is logged", SolveBody, SolveAnswer)
    _add_control(app, control, "step", "Control a plant, and log the step", StepBody, StepAnswer)
    _add_probes(app, service)

    async def read(request: Request, _: Annotated[Any, Depends(BEARER)]) -> bool:
        try:
            return tokens.admit(request.headers.get("authorization"))
        except Denied as error:
            raise HTTPException(401, str(error), {"WWW-Authenticate": "Bearer"}) from None

    async def operate(operator: Annotated[bool, Depends(read)]) -> None:
        if not operator:
            raise HTTPException(403, "this needs the operator's token")

    def check_theta(name: str, theta: Any, group: Group) -> None:
        check_solvable(service.served(name).controller, group, theta)

    models = {name: served.controller.model for name, served in service.problems.items()}
    app.include_router(
        router(store, models, service.meter, check_theta, read=read, operate=operate)
    )
    return Guard(app, any_host=bool(tokens))


def _add_control(
    app: FastAPI,
    control: HttpControl,
    route: str,
    summary: str,
    body: type[BaseModel],
    answer: type[BaseModel],
) -> None:
    async def endpoint(request: Request, name: str, group: str = "default") -> Response:
        authorization = request.headers.get("authorization")
        status, json = await control.answer(route, name, group, await request.body(), authorization)
        return Response(json, status, media_type="application/json")

    content = {"application/json": {"schema": body.model_json_schema()}}
    app.post(
        f"/v1/problems/{{name}}/{route}",
        name=route,
        summary=summary,
        tags=["control"],
        response_model=answer,
        responses=REFUSALS,
        dependencies=[Depends(BEARER)],
        openapi_extra={"requestBody": {"required": True, "content": content}},
    )(endpoint)


def _add_probes(app: FastAPI, service: Service) -> None:
    @app.get("/healthz", tags=["probes"], summary="The process is alive")
    async def healthz() -> dict[str, str]:
        return {"status": "alive"}

    @app.get(
        "/readyz",
        tags=["probes"],
        summary="It knows θ and is not stopping",
        responses={503: {"model": Refusal}},
    )
    async def readyz() -> JSONResponse:
        if service.ready:
            return JSONResponse({"status": "ready"})
        reason = "stopping" if service.draining else "θ is unknown until the store answers"
        return JSONResponse({"detail": reason}, 503)
