"""Gather a program's kernels into libraries, with the facts that the driver needs."""

from typing import Any

from mpcloop.engine.codegen import library
from mpcloop.engine.codegen.loops import Module
from mpcloop.engine.codegen.tape import Tape
from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.kernels import start
from mpcloop.engine.kernels.adjoint import Adjoint
from mpcloop.engine.kernels.contract import Kernel, Mode
from mpcloop.engine.kernels.newton import Newton
from mpcloop.engine.kernels.node import Node
from mpcloop.engine.kernels.riccati import Riccati
from mpcloop.engine.kernels.shared import Shared
from mpcloop.problem import Program, Stage


class _Kind:
    def __init__(self, stage: Stage, shared: Shared) -> None:
        self.node = Node(stage, shared)
        self.newton = Newton(self.node)
        self.riccati, self.adjoint = Riccati(self.newton), Adjoint(self.newton)

    def tapes(self, searching: bool) -> dict[Kernel, Tape]:
        node, newton, adjoint = self.node, self.newton, self.adjoint
        assignments = {
            Kernel.GUESS: start.guess(node),
            Kernel.SIMULATE: start.simulate(node),
            Kernel.SURVEY: start.survey(node),
            Kernel.CENTRE: start.centre(node),
            Kernel.EVALUATE: newton.evaluate(searching),
            Kernel.DIFFERENTIATE: newton.derivatives,
            Kernel.WEIGH: newton.weigh(searching),
            Kernel.PREDICT: newton.predict(),
            Kernel.AIM: newton.aim(),
            Kernel.CORRECT: newton.correct(),
            Kernel.FINISH: newton.finish(),
            Kernel.ENVELOPE: adjoint.envelope(),
            Kernel.SEED: adjoint.seed(),
            Kernel.ADJOINT: adjoint.adjoint(),
            Kernel.DISTURB: adjoint.disturb(),
            Kernel.STRAIN: adjoint.strain(),
        }
        return {kernel: node.shared.memory.tape(a) for kernel, a in assignments.items()} | {
            Kernel.FACTOR: self.riccati.factor(),
            Kernel.BACKWARD: self.riccati.backward(),
            Kernel.FORWARD: self.riccati.forward(),
            Kernel.REACH: self.riccati.reach(),
        }

    def facts(self) -> dict[str, int]:
        node = self.node
        fields = ("live", "weight", "wobble", "marks", "p", "p_next", "seed", "x", "u", "y")
        return {
            **{name: getattr(node, name).start for name in fields},
            "by_local": self.adjoint.by_local.start,
            "nu": node.nu,
            "ny": node.ny,
            "kept": (node.iterate_end - node.u.start) // LANES,
            "pairs": node.own.pairs + node.following.pairs,
            "block": node.area.size,
            "matrices": node.matrices.size if node.matrices is not node.area else 0,
        }


def compiled(program: Program, mode: Mode) -> library.Library:
    return library.load(f"{program.fingerprint} {mode}", lambda: _build(program, mode))


def kernel_name(kernel: Kernel, kind: int) -> str:
    return f"{kernel.name.lower()}{kind}"


def _build(program: Program, mode: Mode) -> tuple[str, dict[str, Any]]:
    shared = Shared(program, mode)
    kinds = [_Kind(stage, shared) for stage in (program.stage, program.terminal)]
    searching = not all(kind.newton.quadratic for kind in kinds)
    module, present = Module(shared.carry.size), []
    for number, kind in enumerate(kinds):
        for kernel, tape in kind.tapes(searching).items():
            if tape.instructions:
                present.append(kernel_name(kernel, number))
                module.add(present[-1], tape)
    fields = ("span", "size", "reach", "direction", "theta", "constants", "by_theta", "dx", "v")
    places = {name: getattr(shared, name).start for name in fields}
    places |= {"carry_end": shared.carry.size, "P": shared.P.start, "searching": searching}
    return module.text, {
        "kernels": present,
        "shared": places,
        "shared_size": module.size,
        "kinds": [kind.facts() for kind in kinds],
    }
