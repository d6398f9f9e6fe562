"""Run a kernel over all nodes, and reach the shared cells."""

from mpcloop.engine.codegen.calling import call, doubles, native
from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.driver.tables import NODE, Record, address_at, kind_at, segment_at
from mpcloop.engine.kernels.contract import CELLS, FIRST_SUM, Cell, Kernel

_NODE_BYTES, _NODE_WORDS = NODE.itemsize, NODE.itemsize // 8


@native
def put(plan: Record, cell: Cell, lane: int, value: float) -> None:
    doubles(plan.memory)[cell.value * LANES + lane] = value


@native
def sum_at(plan: Record, offset: int, lane: int) -> float:
    memory = doubles(plan.memory)
    result = memory[offset + lane]
    if plan.width == 1:
        for other in range(1, LANES):
            result += memory[offset + other]
    return result


@native
def maximum_at(plan: Record, offset: int, lane: int) -> float:
    memory = doubles(plan.memory)
    result = memory[offset + lane]
    if plan.width == 1:
        for other in range(1, LANES):
            result = max(result, memory[offset + other])
    return result


@native
def total(plan: Record, cell: Cell, lane: int) -> float:
    return sum_at(plan, cell.value * LANES, lane)


@native
def largest(plan: Record, cell: Cell, lane: int) -> float:
    return maximum_at(plan, cell.value * LANES, lane)


@native
def clear(plan: Record, start: int, end: int) -> None:
    memory = doubles(plan.memory)
    for i in range(start, end):
        memory[i] = 0.0


@native
def each_node(plan: Record, kernel: Kernel) -> None:
    """The sums and maxima start from zero."""
    memory = doubles(plan.memory)
    for i in range(FIRST_SUM * LANES, CELLS * LANES):
        memory[i] = 0.0
    for number in range(2):
        kind, address = kind_at(plan.kinds, number), _address(plan, kernel, number)
        if address:
            call(address, plan.memory, kind.blocks, kind.block_count, 1)


@native
def at_root(plan: Record, kernel: Kernel) -> None:
    _along(plan, kernel, 0, 0, 1, 1)


@native
def upward(plan: Record, kernel: Kernel) -> None:
    """From the leaves to the root. A branch point gets the mean of its children's costs-to-go."""
    memory, size = doubles(plan.memory), plan.carry_end - plan.dx
    for number in range(plan.segment_count - 1, -1, -1):
        segment = segment_at(plan.segments, number)
        if segment.terminal >= 0:
            _along(plan, kernel, 1, segment.terminal, 1, 1)
        else:
            _copy(plan, plan.stash + number * size, plan.dx, size)
        _along(plan, kernel, 0, segment.first + segment.count - 1, segment.count, -1)
        if number:
            mean = plan.stash + segment.parent * size
            if segment.last_child:
                clear(plan, mean, mean + size)
            for i in range(size):
                memory[mean + i] += segment.probability * memory[plan.dx + i]


@native
def downward(plan: Record) -> None:
    size = plan.v - plan.dx
    clear(plan, plan.dx, plan.v)
    for number in range(plan.segment_count):
        segment = segment_at(plan.segments, number)
        if number:
            _copy(plan, plan.stash + segment.parent * size, plan.dx, size)
        _along(plan, Kernel.FORWARD, 0, segment.first, segment.count, 1)
        if segment.terminal >= 0:
            _along(plan, Kernel.FORWARD, 1, segment.terminal, 1, 1)
        else:
            _copy(plan, plan.dx, plan.stash + number * size, size)


@native
def _address(plan: Record, kernel: Kernel, kind: int) -> int:
    return address_at(plan.kernels, 2 * kernel.value + kind).address


@native
def _along(plan: Record, kernel: Kernel, kind: int, first: int, count: int, way: int) -> None:
    rows = plan.nodes + first * _NODE_BYTES
    call(_address(plan, kernel, kind), plan.memory, rows, count, way * _NODE_WORDS)


@native
def _copy(plan: Record, source: int, target: int, size: int) -> None:
    memory = doubles(plan.memory)
    for i in range(size):
        memory[target + i] = memory[source + i]
