"""What a user states, checked and frozen into stage functions and a schema."""

from mpcloop.problem.errors import InputError, ProblemError
from mpcloop.problem.fields import Array, Fields, Indices, Mask, checked_discount, whole_number
from mpcloop.problem.model import Model, Predictor, Sensors
from mpcloop.problem.program import Program, RowKind, Stage
from mpcloop.problem.schema import Learnable, Limit, Role, Schema
from mpcloop.problem.statement import Problem
from mpcloop.problem.tables import Table, table

__all__ = [
    "Array",
    "Fields",
    "Indices",
    "InputError",
    "Learnable",
    "Limit",
    "Mask",
    "Model",
    "Predictor",
    "Problem",
    "ProblemError",
    "Program",
    "Role",
    "RowKind",
    "Schema",
    "Sensors",
    "Stage",
    "Table",
    "checked_discount",
    "table",
    "whole_number",
]
