"""The fields that all nodes of a problem share."""

import casadi as ca

from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.kernels.contract import FIRST_SUM, Cell, Mode
from mpcloop.engine.kernels.memory import Area, Memory
from mpcloop.problem import Program


class Shared:
    def __init__(self, program: Program, mode: Mode) -> None:
        self.memory, self.mode, self.discount = Memory(), mode, program.discount
        self.area = area = Area(shared=True)
        self.padded = mode is not Mode.PROBLEMS
        self.chunk = LANES if mode is Mode.COLUMNS else 1
        vector, alone = self.memory.vector, mode is not Mode.PROBLEMS
        sizes = program.stage.function.numel_in
        nx, actions = sizes("x"), program.stage.actions

        self.cells = {cell: vector(area, 1, single=alone and cell < FIRST_SUM) for cell in Cell}
        self.span = vector(area, actions)  # maxima, cleared with the cells
        self.size = vector(area, nx + actions, single=alone)  # typical, before the solve
        self.reach = vector(area, nx)
        self.direction = vector(area, actions, single=alone)
        given = self.memory.packed if alone else vector
        self.theta, self.constants = given(area, sizes("theta")), given(area, sizes("c"))
        self.by_theta = vector(area, sizes("theta"))  # sums

        # What the recursion hands from one node to the next.
        self.carry = carry = Area(shared=True, chunk=self.chunk, size=area.size)
        self.dx, self.v = vector(carry, nx), vector(carry, nx)
        self.P = self.memory.like(carry, ca.SX.sym("P", nx, nx), lower=True)

    def __getitem__(self, cell: Cell) -> ca.SX:
        return self.cells[cell].value
