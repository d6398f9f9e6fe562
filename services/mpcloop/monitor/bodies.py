"""The bodies of requests and replies, from which the OpenAPI document is made.

Times are seconds since 1970. A number that is unknown or not finite is null.
"""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, StrictInt

from mpcloop.store import Outcome

Number = float | None
Named = dict[str, float | list[float] | list[list[float]]]
Given = StrictFloat | list[StrictFloat] | list[list[StrictFloat]]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewTheta(Request):
    theta: dict[str, Given] | list[StrictFloat] = Field(
        description="By name, where names left out keep their values; or flat and complete."
    )
    reason: str = Field("set by an operator", max_length=500)


class Choice(Request):
    version: StrictInt | None = Field(None, ge=0, lt=2**31)


class Failure(BaseModel):
    detail: str
    field: str | None = None


class ProblemInfo(BaseModel):
    name: str
    horizon: int
    dt: float | None
    states: list[str]
    actions: list[str]
    forecasts: list[str]
    groups: list[str]


class VersionInfo(BaseModel):
    version: int
    parent: int | None
    reason: str
    time: float | None
    theta: Named
    fitted: Named = Field(description="θ with the model as fitted, and nothing tuned.")
    set_aside: list[str] = Field(description="Stored names that the edited problem cannot use.")


class Theta(VersionInfo):
    """The stable version, and any that may follow it."""

    initial: Named
    candidate: VersionInfo | None
    pending: VersionInfo | None
    share: float = Field(description="The share of plants that a candidate runs on.")


class DecisionInfo(BaseModel):
    time: float
    outcome: Outcome
    version: int | None
    reason: str
    evidence: dict[str, Any]


class Storage(BaseModel):
    steps: int
    bytes: int
    expired: int = Field(description="Steps that retention has removed.")


class Learning(BaseModel):
    paused: bool
    learner: str | None = Field(description="Who holds the lease; null if no learner is running.")
    status: dict[str, Any] = Field(description="The learner's last report.")
    storage: Storage
    decisions: list[DecisionInfo] = Field(description="Newest first.")


class PlantInfo(BaseModel):
    id: str
    time: float
    step: int
    version: int
    source: str
    ended: bool
    state: dict[str, Any]
    steps: int = Field(description="How many of the group's recent steps are this plant's.")
    fallbacks: int


class Bound(BaseModel):
    name: str | None = Field(description="The limit's name; null for an action's own bounds.")
    value: float
    hard: bool


class Trace(BaseModel):
    label: str
    is_action: bool
    path: list[Number]
    plan: list[Number]
    bounds: list[Bound]


class Path(BaseModel):
    """A plant's recent steps in its present episode, and its latest plan."""

    steps: list[int]
    fallbacks: list[int] = Field(description="Those of the steps that were fallbacks.")
    plan_step: int | None = Field(description="The step at which the plan starts.")
    traces: list[Trace]


class VersionCost(BaseModel):
    version: int
    since: float
    steps: int
    cost: Number


class Costs(BaseModel):
    """Mean stage costs over consecutive, equally large sets of steps."""

    reported: bool = Field(description="Whether `cost` is what plants reported, or as declared.")
    time: list[float]
    cost: list[Number]
    terms: dict[str, list[Number]] = Field(description="The declared cost, by named term.")
    versions: list[VersionCost]
    explored: Number = Field(description="The share of these steps that explored.")


class EpisodeInfo(BaseModel):
    plant: str
    episode: str = Field(description="Its id, as text, since it may have 20 digits.")
    time: float = Field(description="When it ended.")
    steps: int
    terminal: bool = Field(description="False if it was only cut short.")
    cost: Number = Field(description="The undiscounted total; null if any step is missing.")
    version: int = Field(description="The newest θ that it ran under; -1 in an imported log.")
    first_version: int
    reported: int = Field(description="Steps whose cost was reported; the rest count as declared.")
    explored: int = Field(description="Steps that explored.")


class VersionEpisodes(BaseModel):
    """Means over the episodes that have this `version` and a total."""

    version: int
    episodes: int
    cost: Number
    steps: float
    terminal: float


class Episodes(BaseModel):
    episodes: list[EpisodeInfo] = Field(description="Newest first.")
    versions: list[VersionEpisodes] = Field(description="Of all that are kept, whatever `limit`.")


class Latency(BaseModel):
    edges: list[float] = Field(description="Upper edges in seconds; the last count has none.")
    counts: list[int]
    median: Number
    p99: Number


class Service(BaseModel):
    """Counts for all groups, since each running or recently stopped worker started."""

    workers: int
    buffered: int
    statuses: dict[str, int]
    events: dict[str, int]
    exploration_cost: Number = Field(
        description="What the MPC expects an exploring step to lose: the mean of Q(s, a) − V(s)."
    )
    latency: Latency
