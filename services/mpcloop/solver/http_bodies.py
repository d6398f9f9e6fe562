"""The JSON of `solve` and `step`. Numbers are checked by the problem's schema, which names them."""

import binascii
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema

from mpcloop.problem import InputError
from mpcloop_client.messages import (
    EPISODES,
    TERMINAL,
    TRUNCATED,
    ControlRequest,
    SolveRequest,
    Step,
)

ENDS = {None: 0, "truncated": TRUNCATED, "terminal": TERMINAL}
_ANY_NUMBERS = [{"type": "array", "items": {}}, {"type": "object"}, {"type": "number"}]
_NUMBERS = "Numbers in declaration order, or an object of them by name."
Numbers = Annotated[Any, WithJsonSchema({"anyOf": _ANY_NUMBERS, "description": _NUMBERS})]
MaybeNumbers = Annotated[
    Any, WithJsonSchema({"anyOf": [*_ANY_NUMBERS, {"type": "null"}], "description": _NUMBERS})
]
Whole = Annotated[int, Field(ge=0, lt=EPISODES)]
Body = TypeVar("Body", bound=BaseModel)


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    forecast: MaybeNumbers = None
    constants: MaybeNumbers = None
    group: str | None = Field(None, description="Instead of the query's.")
    gradients: bool = False
    deadline: float | None = Field(None, gt=0, description="Seconds.")


class SolveBody(_Body):
    state: Numbers
    theta: MaybeNumbers = None
    action: MaybeNumbers = Field(None, description="Pins the first action; `value` is then Q.")
    previous_action: MaybeNumbers = None
    trajectories: bool = True


class StepBody(_Body):
    plant: str
    state: MaybeNumbers = None
    measurement: MaybeNumbers = Field(None, description="Instead of `state`; null where missing.")
    memory: str | None = Field(None, description="From the last reply. None starts an episode.")
    cost: float | None = Field(None, description="Of the previous step.")
    applied: MaybeNumbers = Field(None, description="What the actuator did at the previous step.")
    end: Literal["truncated", "terminal"] | None = Field(None, description="Ends the episode.")
    explore: bool = True
    trajectories: bool = False
    flush: bool = Field(False, description="Answer only once the step is stored.")
    episode: Whole = Field(0, description="With `number`, for a plant that may skip steps.")
    number: Whole = 0
    time: float | None = Field(None, description="Seconds since 1970; by default, now.")


class _Answer(BaseModel):
    """Trajectories and gradients that were asked for come as further fields, named as in Python."""

    model_config = ConfigDict(extra="allow")

    action: list[float]
    named_action: dict[str, Any]
    status: str
    fallback: bool
    theta_version: int
    value: float | None


class SolveAnswer(_Answer):
    ok: bool
    iterations: int


class StepAnswer(_Answer):
    source: str
    violated: list[str]
    plan: list[list[float]]
    memory: str | None
    episode: int
    number: int
    flushed: bool
    estimate: dict[str, Any] | None = Field(None, description="The state, from measurements.")
    estimated: bool | None = Field(None, description="False if it is only the model's prediction.")


class Refusal(BaseModel):
    detail: str
    field: str | None = None


def read_solve(name: str, group: str, raw: bytes | bytearray) -> SolveRequest:
    body = _validated(SolveBody, raw)
    fields: dict[str, Any] = vars(body) | {"group": body.group or group}
    return SolveRequest(name, **fields)


def read_step(name: str, group: str, raw: bytes | bytearray) -> ControlRequest:
    body = _validated(StepBody, raw)
    try:
        memory = binascii.a2b_base64(body.memory or "", strict_mode=True)
    except ValueError:
        raise InputError("memory", "is not as a reply gave it") from None
    place = (ENDS[body.end], body.episode, body.number, body.time)
    return ControlRequest(
        name,
        body.group or group,
        body.plant,
        body.constants,
        Step(
            body.state, body.forecast, body.cost, body.applied, *place, measurement=body.measurement
        ),
        memory,
        body.deadline,
        body.explore,
        body.gradients,
        body.trajectories,
        flush=body.flush,
    )


def _validated(kind: type[Body], raw: bytes | bytearray) -> Body:
    try:
        return kind.model_validate_json(raw)
    except ValidationError as error:
        faults = error.errors(include_input=False)
    # An unknown name is the likely reason why a required one is missing.
    fault = min(faults, key=lambda fault: fault["type"] != "extra_forbidden")
    reason = "unknown field" if fault["type"] == "extra_forbidden" else fault["msg"]
    raise InputError(str(fault["loc"][0])[:60] if fault["loc"] else "body", reason)
