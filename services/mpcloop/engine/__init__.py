"""Stage functions to machine code; the solver; sensitivities."""

from mpcloop.engine.codegen.vectorize import Vectorized, vectorize
from mpcloop.engine.solution import Product, Solution
from mpcloop.engine.solver import Solver
from mpcloop.engine.status import Status

__all__ = ["Product", "Solution", "Solver", "Status", "Vectorized", "vectorize"]
