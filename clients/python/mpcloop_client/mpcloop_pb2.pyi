from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class End(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    END_NO: _ClassVar[End]
    END_TRUNCATED: _ClassVar[End]
    END_TERMINAL: _ClassVar[End]
END_NO: End
END_TRUNCATED: End
END_TERMINAL: End

class Array(_message.Message):
    __slots__ = ("values", "packed", "shape", "named")
    class NamedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Array
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Array, _Mapping]] = ...) -> None: ...
    VALUES_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    NAMED_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[float]
    packed: bytes
    shape: _containers.RepeatedScalarFieldContainer[int]
    named: _containers.MessageMap[str, Array]
    def __init__(self, values: _Optional[_Iterable[float]] = ..., packed: _Optional[bytes] = ..., shape: _Optional[_Iterable[int]] = ..., named: _Optional[_Mapping[str, Array]] = ...) -> None: ...

class DescribeRequest(_message.Message):
    __slots__ = ("problem", "group")
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    problem: str
    group: str
    def __init__(self, problem: _Optional[str] = ..., group: _Optional[str] = ...) -> None: ...

class DescribeReply(_message.Message):
    __slots__ = ("problems",)
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    problems: _containers.RepeatedCompositeFieldContainer[Problem]
    def __init__(self, problems: _Optional[_Iterable[_Union[Problem, _Mapping]]] = ...) -> None: ...

class Problem(_message.Message):
    __slots__ = ("name", "horizon", "dt", "discount", "states", "actions", "forecasts", "constants", "learnables", "action_lower", "action_upper", "theta", "theta_version", "interface", "measurements")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HORIZON_FIELD_NUMBER: _ClassVar[int]
    DT_FIELD_NUMBER: _ClassVar[int]
    DISCOUNT_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    FORECASTS_FIELD_NUMBER: _ClassVar[int]
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    LEARNABLES_FIELD_NUMBER: _ClassVar[int]
    ACTION_LOWER_FIELD_NUMBER: _ClassVar[int]
    ACTION_UPPER_FIELD_NUMBER: _ClassVar[int]
    THETA_FIELD_NUMBER: _ClassVar[int]
    THETA_VERSION_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    MEASUREMENTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    horizon: int
    dt: float
    discount: float
    states: _containers.RepeatedCompositeFieldContainer[Field]
    actions: _containers.RepeatedCompositeFieldContainer[Field]
    forecasts: _containers.RepeatedCompositeFieldContainer[Field]
    constants: _containers.RepeatedCompositeFieldContainer[Field]
    learnables: _containers.RepeatedCompositeFieldContainer[Field]
    action_lower: _containers.RepeatedScalarFieldContainer[float]
    action_upper: _containers.RepeatedScalarFieldContainer[float]
    theta: _containers.RepeatedScalarFieldContainer[float]
    theta_version: int
    interface: str
    measurements: _containers.RepeatedCompositeFieldContainer[Field]
    def __init__(self, name: _Optional[str] = ..., horizon: _Optional[int] = ..., dt: _Optional[float] = ..., discount: _Optional[float] = ..., states: _Optional[_Iterable[_Union[Field, _Mapping]]] = ..., actions: _Optional[_Iterable[_Union[Field, _Mapping]]] = ..., forecasts: _Optional[_Iterable[_Union[Field, _Mapping]]] = ..., constants: _Optional[_Iterable[_Union[Field, _Mapping]]] = ..., learnables: _Optional[_Iterable[_Union[Field, _Mapping]]] = ..., action_lower: _Optional[_Iterable[float]] = ..., action_upper: _Optional[_Iterable[float]] = ..., theta: _Optional[_Iterable[float]] = ..., theta_version: _Optional[int] = ..., interface: _Optional[str] = ..., measurements: _Optional[_Iterable[_Union[Field, _Mapping]]] = ...) -> None: ...

class Field(_message.Message):
    __slots__ = ("name", "shape")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    name: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...

class SolveRequest(_message.Message):
    __slots__ = ("problem", "group", "state", "forecast", "theta", "action", "previous_action", "constants", "gradients", "trajectories", "deadline")
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    FORECAST_FIELD_NUMBER: _ClassVar[int]
    THETA_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_ACTION_FIELD_NUMBER: _ClassVar[int]
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    GRADIENTS_FIELD_NUMBER: _ClassVar[int]
    TRAJECTORIES_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    problem: str
    group: str
    state: Array
    forecast: Array
    theta: Array
    action: Array
    previous_action: Array
    constants: Array
    gradients: bool
    trajectories: bool
    deadline: float
    def __init__(self, problem: _Optional[str] = ..., group: _Optional[str] = ..., state: _Optional[_Union[Array, _Mapping]] = ..., forecast: _Optional[_Union[Array, _Mapping]] = ..., theta: _Optional[_Union[Array, _Mapping]] = ..., action: _Optional[_Union[Array, _Mapping]] = ..., previous_action: _Optional[_Union[Array, _Mapping]] = ..., constants: _Optional[_Union[Array, _Mapping]] = ..., gradients: _Optional[bool] = ..., trajectories: _Optional[bool] = ..., deadline: _Optional[float] = ...) -> None: ...

class SolveReply(_message.Message):
    __slots__ = ("status", "fallback", "theta_version", "action", "value", "iterations", "details")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    FALLBACK_FIELD_NUMBER: _ClassVar[int]
    THETA_VERSION_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    status: str
    fallback: bool
    theta_version: int
    action: _containers.RepeatedScalarFieldContainer[float]
    value: float
    iterations: int
    details: Details
    def __init__(self, status: _Optional[str] = ..., fallback: _Optional[bool] = ..., theta_version: _Optional[int] = ..., action: _Optional[_Iterable[float]] = ..., value: _Optional[float] = ..., iterations: _Optional[int] = ..., details: _Optional[_Union[Details, _Mapping]] = ...) -> None: ...

class SolveBatchReply(_message.Message):
    __slots__ = ("status", "fallback", "theta_version", "action", "value", "iterations", "details")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    FALLBACK_FIELD_NUMBER: _ClassVar[int]
    THETA_VERSION_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    status: _containers.RepeatedScalarFieldContainer[str]
    fallback: _containers.RepeatedScalarFieldContainer[bool]
    theta_version: int
    action: Array
    value: Array
    iterations: _containers.RepeatedScalarFieldContainer[int]
    details: Details
    def __init__(self, status: _Optional[_Iterable[str]] = ..., fallback: _Optional[_Iterable[bool]] = ..., theta_version: _Optional[int] = ..., action: _Optional[_Union[Array, _Mapping]] = ..., value: _Optional[_Union[Array, _Mapping]] = ..., iterations: _Optional[_Iterable[int]] = ..., details: _Optional[_Union[Details, _Mapping]] = ...) -> None: ...

class Details(_message.Message):
    __slots__ = ("states", "actions", "daction_dtheta", "daction_dstate", "daction_dprevious", "daction_dforecast", "dvalue_dtheta", "dvalue_dstate", "dvalue_dprevious", "dvalue_dforecast", "dvalue_daction", "degenerate")
    STATES_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    DACTION_DTHETA_FIELD_NUMBER: _ClassVar[int]
    DACTION_DSTATE_FIELD_NUMBER: _ClassVar[int]
    DACTION_DPREVIOUS_FIELD_NUMBER: _ClassVar[int]
    DACTION_DFORECAST_FIELD_NUMBER: _ClassVar[int]
    DVALUE_DTHETA_FIELD_NUMBER: _ClassVar[int]
    DVALUE_DSTATE_FIELD_NUMBER: _ClassVar[int]
    DVALUE_DPREVIOUS_FIELD_NUMBER: _ClassVar[int]
    DVALUE_DFORECAST_FIELD_NUMBER: _ClassVar[int]
    DVALUE_DACTION_FIELD_NUMBER: _ClassVar[int]
    DEGENERATE_FIELD_NUMBER: _ClassVar[int]
    states: Array
    actions: Array
    daction_dtheta: Array
    daction_dstate: Array
    daction_dprevious: Array
    daction_dforecast: Array
    dvalue_dtheta: Array
    dvalue_dstate: Array
    dvalue_dprevious: Array
    dvalue_dforecast: Array
    dvalue_daction: Array
    degenerate: Array
    def __init__(self, states: _Optional[_Union[Array, _Mapping]] = ..., actions: _Optional[_Union[Array, _Mapping]] = ..., daction_dtheta: _Optional[_Union[Array, _Mapping]] = ..., daction_dstate: _Optional[_Union[Array, _Mapping]] = ..., daction_dprevious: _Optional[_Union[Array, _Mapping]] = ..., daction_dforecast: _Optional[_Union[Array, _Mapping]] = ..., dvalue_dtheta: _Optional[_Union[Array, _Mapping]] = ..., dvalue_dstate: _Optional[_Union[Array, _Mapping]] = ..., dvalue_dprevious: _Optional[_Union[Array, _Mapping]] = ..., dvalue_dforecast: _Optional[_Union[Array, _Mapping]] = ..., dvalue_daction: _Optional[_Union[Array, _Mapping]] = ..., degenerate: _Optional[_Union[Array, _Mapping]] = ...) -> None: ...

class ControlRequest(_message.Message):
    __slots__ = ("problem", "group", "plant", "constants", "step", "memory", "deadline", "explore", "gradients", "trajectories", "resent", "dropped", "flush", "interface")
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    PLANT_FIELD_NUMBER: _ClassVar[int]
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_FIELD_NUMBER: _ClassVar[int]
    GRADIENTS_FIELD_NUMBER: _ClassVar[int]
    TRAJECTORIES_FIELD_NUMBER: _ClassVar[int]
    RESENT_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    FLUSH_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    problem: str
    group: str
    plant: str
    constants: Array
    step: Step
    memory: bytes
    deadline: float
    explore: bool
    gradients: bool
    trajectories: bool
    resent: _containers.RepeatedCompositeFieldContainer[Step]
    dropped: int
    flush: bool
    interface: str
    def __init__(self, problem: _Optional[str] = ..., group: _Optional[str] = ..., plant: _Optional[str] = ..., constants: _Optional[_Union[Array, _Mapping]] = ..., step: _Optional[_Union[Step, _Mapping]] = ..., memory: _Optional[bytes] = ..., deadline: _Optional[float] = ..., explore: _Optional[bool] = ..., gradients: _Optional[bool] = ..., trajectories: _Optional[bool] = ..., resent: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., dropped: _Optional[int] = ..., flush: _Optional[bool] = ..., interface: _Optional[str] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("state", "measurement", "forecast", "cost", "applied", "end", "episode", "number", "time", "action", "source", "theta_version")
    STATE_FIELD_NUMBER: _ClassVar[int]
    MEASUREMENT_FIELD_NUMBER: _ClassVar[int]
    FORECAST_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    APPLIED_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    THETA_VERSION_FIELD_NUMBER: _ClassVar[int]
    state: Array
    measurement: Array
    forecast: Array
    cost: float
    applied: Array
    end: End
    episode: int
    number: int
    time: float
    action: Array
    source: str
    theta_version: int
    def __init__(self, state: _Optional[_Union[Array, _Mapping]] = ..., measurement: _Optional[_Union[Array, _Mapping]] = ..., forecast: _Optional[_Union[Array, _Mapping]] = ..., cost: _Optional[float] = ..., applied: _Optional[_Union[Array, _Mapping]] = ..., end: _Optional[_Union[End, str]] = ..., episode: _Optional[int] = ..., number: _Optional[int] = ..., time: _Optional[float] = ..., action: _Optional[_Union[Array, _Mapping]] = ..., source: _Optional[str] = ..., theta_version: _Optional[int] = ...) -> None: ...

class ControlReply(_message.Message):
    __slots__ = ("action", "status", "fallback", "source", "violated", "theta_version", "value", "plan", "memory", "episode", "number", "stored", "flushed", "interface", "details", "estimate", "estimated")
    ACTION_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    FALLBACK_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    VIOLATED_FIELD_NUMBER: _ClassVar[int]
    THETA_VERSION_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    FLUSHED_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    ESTIMATE_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_FIELD_NUMBER: _ClassVar[int]
    action: _containers.RepeatedScalarFieldContainer[float]
    status: str
    fallback: bool
    source: str
    violated: _containers.RepeatedScalarFieldContainer[str]
    theta_version: int
    value: float
    plan: _containers.RepeatedScalarFieldContainer[float]
    memory: bytes
    episode: int
    number: int
    stored: int
    flushed: bool
    interface: str
    details: Details
    estimate: _containers.RepeatedScalarFieldContainer[float]
    estimated: bool
    def __init__(self, action: _Optional[_Iterable[float]] = ..., status: _Optional[str] = ..., fallback: _Optional[bool] = ..., source: _Optional[str] = ..., violated: _Optional[_Iterable[str]] = ..., theta_version: _Optional[int] = ..., value: _Optional[float] = ..., plan: _Optional[_Iterable[float]] = ..., memory: _Optional[bytes] = ..., episode: _Optional[int] = ..., number: _Optional[int] = ..., stored: _Optional[int] = ..., flushed: _Optional[bool] = ..., interface: _Optional[str] = ..., details: _Optional[_Union[Details, _Mapping]] = ..., estimate: _Optional[_Iterable[float]] = ..., estimated: _Optional[bool] = ...) -> None: ...
