"""The memory in which one thread solves one program, and the tables that describe it."""

from typing import Any

import numpy as np

from mpcloop.engine.codegen.calling import aligned_zeros
from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.driver import tables
from mpcloop.engine.kernels.build import compiled, kernel_name
from mpcloop.engine.kernels.contract import Kernel, Mode
from mpcloop.engine.topology import Topology
from mpcloop.problem import Array, Indices, Program


class _Blocks:
    """Where the nodes of one kind lie. Lanes that no node needs repeat the last one."""

    def __init__(self, facts: dict[str, int], own: Indices, start: int, width: int) -> None:
        self.facts, self.count, per_block = facts, len(own), LANES // width
        stride = facts["block"] + LANES * facts["matrices"]
        self.starts = start + stride * np.arange(-(-len(own) // per_block))
        self.end = start + stride * len(self.starts)
        block, lane = np.divmod(np.arange(len(self.starts) * per_block), per_block)
        self.members = own[np.minimum(np.arange(len(lane)), len(own) - 1)]
        self.at = self.starts[block] + lane
        rows = self.starts[block] + facts["block"] + lane * facts["matrices"]
        self.rows = rows if facts["matrices"] else self.at

    def describe(self, first: int) -> dict[str, int]:
        blocks = {"blocks": self.starts.ctypes.data, "block_count": len(self.starts)}
        return self.facts | blocks | {"first": first, "count": self.count, "padded": len(self.at)}

    def write_fixed_fields(self, memory: Array, topology: Topology, width: int) -> None:
        fields = {
            self.facts["live"]: np.arange(len(self.at)) < self.count,
            self.facts["weight"]: topology.weights[self.members],
            self.facts["wobble"]: np.sqrt(2) * self.members,
        }
        for i, marks in enumerate(topology.marks[self.members].T):
            fields[self.facts["marks"] + i * LANES] = marks
        for offset, values in fields.items():
            memory[(self.at + offset)[:, None] + np.arange(width)] = values[:, None]


class Workspace:
    """The driver holds only addresses, so this keeps everything that they point to alive."""

    def __init__(self, program: Program, topology: Topology, mode: Mode) -> None:
        library, width = compiled(program, mode), LANES if mode is Mode.PROBLEMS else 1
        facts, segments = library.facts, topology.segments()
        shared, stash = facts["shared"], facts["shared_size"]
        start = stash + (len(segments) - 1) * (shared["carry_end"] - shared["dx"])
        stages = _Blocks(facts["kinds"][0], topology.kinds[0], start, width)
        ends = _Blocks(facts["kinds"][1], topology.kinds[1], stages.end, width)
        self._blocks, self.size = (stages, ends), ends.end
        self.result_offsets = topology.result_offsets(stages.facts["kept"], ends.facts["kept"])
        segments["terminal"] += (segments["terminal"] >= 0) * (len(stages.at) - stages.count)

        memory = aligned_zeros(self.size)
        for blocks in self._blocks:
            blocks.write_fixed_fields(memory, topology, width)
        names = [kernel_name(kernel, kind) for kernel in Kernel for kind in range(2)]
        self._tables = {
            "memory": memory,
            "kernels": np.array(
                [library.address(n) if n in facts["kernels"] else 0 for n in names]
            ),
            "kinds": _table(tables.KIND, stages.describe(0), ends.describe(len(stages.at))),
            "nodes": self._nodes(topology),
            "segments": segments,
            "lanes": np.zeros(width, tables.LANE),
            "marks": np.zeros(width * tables.FILTER, tables.MARK),
            "periods": np.ascontiguousarray(program.periods, float),
            "buffers": np.zeros(tables.BUFFERS, tables.BUFFER),
        }
        sizes = program.stage.function.numel_in
        counts = {
            "width": width,
            "segment_count": len(segments),
            "nx": sizes("x"),
            "actions": program.stage.actions,
            "np": sizes("p"),
            "ntheta": sizes("theta"),
            "nconstants": sizes("c"),
            "pairs": sum(blocks.facts["pairs"] * blocks.count for blocks in self._blocks),
            "result_size": self.result_offsets[-1],
            "stash": stash,
        }
        addresses = {name: table.ctypes.data for name, table in self._tables.items()}
        self._plan = _table(tables.PLAN, shared | counts | addresses)
        self.address = self._plan.ctypes.data

    def _nodes(self, topology: Topology) -> np.ndarray:
        members = np.concatenate([blocks.members for blocks in self._blocks])
        nodes, parents = np.zeros(len(members), tables.NODE), topology.parents[members]
        nodes["at"] = np.concatenate([blocks.at for blocks in self._blocks])
        nodes["row"] = np.concatenate([blocks.rows for blocks in self._blocks])
        nodes["parent"], nodes["stage"] = parents, topology.stages[members]
        nodes["parent_y"] = nodes["at"][parents] + self._blocks[0].facts["y"]
        nodes["heir"] = (parents >= 0) & (topology.heirs[parents] == members)
        nodes["result"] = self.result_offsets[members]
        nodes["source"] = self.result_offsets[topology.sources[members]]
        return nodes


def _table(dtype: np.dtype, *rows: dict[str, Any]) -> np.ndarray:
    return np.array([tuple(row.get(name, 0) for name in dtype.names or ()) for row in rows], dtype)
