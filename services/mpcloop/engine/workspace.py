"""The memory in which one thread solves one program, and the tables that describe it."""

import numpy as np

from mpcloop.engine.codegen.calling import aligned_zeros
from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.driver import tables
from mpcloop.engine.kernels.build import compiled, kernel_name
from mpcloop.engine.kernels.contract import Kernel, Mode
from mpcloop.engine.topology import Topology
from mpcloop.problem import Program

TUNE = np.zeros(40)
TUNE[:8] = 0.1, 1e-3, 1e-2, 1e-2, 0.1, 0.05, 1e-5, 1e-3
TUNE[8:20] = 1e-2, 5e-5, 1e-2, 3, 2e-6, 1e-6, 2e-4, 1e-4, 1e-9, 0.99, 0.005, 1e-4
TUNE[20:31] = 10, 1, 1e-3, 10, 8, 3, 0.1, 1e-3, 1, 0.1, 1


class Workspace:
    def __init__(self, program: Program, topology: Topology, mode: Mode) -> None:
        library = compiled(program, mode)
        facts, self.width = library.facts, LANES if mode is Mode.PROBLEMS else 1
        sizes, shared = program.stage.function.numel_in, facts["shared"]
        segments = topology.segments()
        stash = facts["shared_size"]
        end = stash + (len(segments) - 1) * (shared["carry_end"] - shared["dx"])

        # Lanes that no node needs repeat the last one, so that they hold harmless numbers.
        per_block, kinds = LANES // self.width, np.zeros(2, tables.KIND)
        members, blocks, places = [], [], []
        for kind, known, own in zip(kinds, facts["kinds"], topology.kinds, strict=True):
            block_count = -(-len(own) // per_block)
            stride = known["block"] + LANES * known["matrices"]
            blocks.append(end + stride * np.arange(block_count))
            block, lane = np.divmod(np.arange(block_count * per_block), per_block)
            at = blocks[-1][block] + lane
            row = at - lane + known["block"] + lane * known["matrices"] if known["matrices"] else at
            _fill(
                kind,
                known | {"first": sum(map(len, members)), "count": len(own), "padded": len(at)},
            )
            _fill(kind, {"blocks": blocks[-1].ctypes.data, "block_count": block_count})
            members.append(own[np.minimum(np.arange(len(at)), len(own) - 1)])
            places.append((at, row))
            end += stride * block_count
        self._memory = memory = aligned_zeros(end)

        member = np.concatenate(members)
        nodes = np.zeros(len(member), tables.NODE)
        nodes["at"], nodes["row"] = np.concatenate(places, axis=1)
        nodes["parent"], nodes["depth"] = topology.parents[member], topology.depths[member]
        nodes["parent_y"] = nodes["at"][nodes["parent"]] + kinds[0]["y"]
        nodes["heir"] = topology.heirs[nodes["parent"]] == member
        nodes["heir"] &= nodes["parent"] >= 0
        offsets = topology.result_offsets(*kinds["kept"])
        nodes["result"], nodes["source"] = offsets[member], offsets[topology.sources[member]]
        segments["terminal"] += (segments["terminal"] >= 0) * (
            kinds[1]["first"] - kinds[0]["count"]
        )

        for known, own, (at, _), kind in zip(facts["kinds"], members, places, kinds, strict=True):
            live = np.arange(len(own)) < kind["count"]
            fixed = {
                known["live"]: live,
                known["weight"]: topology.weights[own],
                known["wobble"]: np.sqrt(2) * own,
            }
            fixed |= {
                known["marks"] + i * LANES: marks for i, marks in enumerate(topology.marks[own].T)
            }
            for offset, values in fixed.items():
                memory[(at + offset)[:, None] + np.arange(self.width)] = values[:, None]

        names = [kernel_name(kernel, kind) for kernel in Kernel for kind in range(2)]
        self._tables = {
            "memory": memory,
            "kernels": np.array(
                [library.address(n) if n in facts["kernels"] else 0 for n in names]
            ),
            "kinds": kinds,
            "nodes": nodes,
            "segments": segments,
            "lanes": np.zeros(self.width, tables.LANE),
            "marks": np.zeros(self.width * tables.FILTER, tables.MARK),
            "periods": np.ascontiguousarray(program.periods, float),
            "buffers": np.zeros(tables.BUFFERS, tables.BUFFER),
            "tune": TUNE,
        }
        self._blocks, self._plan = blocks, np.zeros(1, tables.PLAN)
        pairs = sum(
            k["pairs"] * len(own) for k, own in zip(facts["kinds"], topology.kinds, strict=True)
        )
        _fill(
            self._plan[0],
            {name: table.ctypes.data for name, table in self._tables.items()} | shared,
        )
        _fill(
            self._plan[0],
            {
                "width": self.width,
                "segment_count": len(segments),
                "nx": sizes("x"),
                "actions": program.stage.actions,
                "np": sizes("p"),
                "ntheta": sizes("theta"),
                "nconstants": sizes("c"),
                "pairs": pairs,
                "result_size": offsets[-1],
                "stash": stash,
            },
        )
        self.address, self.result_offsets, self.size = self._plan.ctypes.data, offsets, end


def _fill(record: np.void, values: dict) -> None:
    for name in values.keys() & set(record.dtype.names or ()):
        record[name] = values[name]
