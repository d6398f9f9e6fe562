"""A tape as a kernel: an LLVM function that runs it on each of a list of nodes.

    void kernel(double *memory, int64 *offsets, int64 count, int64 stride)

The nodes lie at `memory + offsets[i * stride]`, and the shared memory at `memory` itself.
LLVM's time grows faster than a block's length, so a long tape becomes several functions, which
hand values on through scratch memory.
"""

from collections import Counter
from dataclasses import dataclass, field

from mpcloop.engine.codegen.operations import Body
from mpcloop.engine.codegen.tape import Place, Tape

LONGEST = 900  # instructions in one function
WORTH_A_CUT = 250
MOST_CARRIED = 24  # more would not stay in registers


@dataclass
class Module:
    """Kernels that share the scratch memory from `scratch_start` on."""

    scratch_start: int
    scratch_size: int = 0
    declarations: set[str] = field(default_factory=set)
    functions: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        attributes = 'attributes #0 = { nounwind noinline "prefer-vector-width"="512" }'
        return "\n".join([*sorted(self.declarations), *self.functions, attributes])

    def add(self, name: str, tape: Tape) -> None:
        parts = _split(tape)
        body = Body(tape.width, self.declarations)
        carried = _carried(tape, parts[0]) if len(parts) == 1 else []
        first = [body.load(place) for place in carried]
        held = {place: f"%held{i}" for i, place in enumerate(carried)}
        start = len(body.lines)
        if len(parts) == 1:
            _write(body, tape, parts[0], held, {}, {})
        else:
            self._add_parts(name, tape, parts)
            call = "call void @{}.{}(ptr %shared, ptr %node)"
            body.lines += [call.format(name, i) for i in range(len(parts))]
        end = len(body.lines)
        for place, value in held.items():
            body.store(place, value)
        phis = [
            f"%held{i} = phi {body.type} [{first[i]}, %entry], [{held[place]}, %loop]"
            for i, place in enumerate(carried)
        ]
        lines = [
            f"define void @{name}(ptr %memory, ptr %offsets, i64 %count, i64 %stride) #0 {{",
            f"tail call void @{name}.loop(ptr %memory, ptr %memory, ptr %offsets, "
            "i64 %count, i64 %stride)",
            "ret void }",
            f"define internal void @{name}.loop(ptr noalias %shared, ptr noalias %nodes, "
            "ptr noalias %offsets, i64 %count, i64 %stride) #0 {",
            "entry:",
            *body.lines[:start],
            "br label %loop",
            "loop:",
            "%left = phi i64 [%count, %entry], [%fewer, %loop]",
            "%cursor = phi ptr [%offsets, %entry], [%ahead, %loop]",
            *phis,
            "%offset = load i64, ptr %cursor",
            "%node = getelementptr inbounds double, ptr %nodes, i64 %offset",
            *body.lines[start:end],
            "%ahead = getelementptr i64, ptr %cursor, i64 %stride",
            "%fewer = sub i64 %left, 1",
            "%done = icmp eq i64 %fewer, 0",
            "br i1 %done, label %exit, label %loop",
            "exit:",
            *body.lines[end:],
            "ret void }",
        ]
        self.functions.append("\n".join(lines))

    def _add_parts(self, name: str, tape: Tape, parts: list[list[int]]) -> None:
        last_use = {
            argument: number
            for number, part in enumerate(parts)
            for index in part
            for argument in tape.instructions[index].arguments
            if isinstance(argument, int)
        }
        slots: dict[int, Place] = {}
        free: list[Place] = []
        size = 0
        for number, part in enumerate(parts):
            saved = {}
            for index in (i for i in part if last_use.get(i, number) > number):
                if not free:
                    free.append(Place(True, self.scratch_start + size))
                    size += tape.width
                saved[index] = free.pop()
            body = Body(tape.width, self.declarations)
            _write(body, tape, part, {}, slots, saved)
            head = f"define internal void @{name}.{number}(ptr noalias %shared, ptr noalias %node)"
            self.functions.append("\n".join([head + " #0 {", *body.lines, "ret void }"]))
            free += [slots.pop(index) for index in list(slots) if last_use[index] == number]
            slots |= saved
        self.scratch_size = max(self.scratch_size, size)


def _split(tape: Tape) -> list[list[int]]:
    """Return the instructions that a store needs, loads aside, in runs of a workable length."""
    needed: set[int] = set()
    order = []
    for index in reversed(range(len(tape.instructions))):
        operation, arguments, _ = tape.instructions[index]
        if operation in ("store", "cut") or (index in needed and operation != "load"):
            needed.update(argument for argument in arguments if isinstance(argument, int))
            order.append(index)
    parts: list[list[int]] = [[]]
    for index in reversed(order):
        is_cut = tape.instructions[index].operation == "cut"
        if len(parts[-1]) >= (WORTH_A_CUT if is_cut and len(order) > LONGEST else LONGEST):
            parts.append([])
        if not is_cut:
            parts[-1].append(index)
    return parts


def _carried(tape: Tape, part: list[int]) -> list[Place]:
    """Return the shared places that can live in registers from one node to the next."""
    places = {i.detail for i in tape.instructions if i.operation in ("load", "store")}
    views = Counter(place.line for place in places)
    stored = {
        tape.instructions[i].detail for i in part if tape.instructions[i].operation == "store"
    }
    carried = sorted(place for place in stored if place.shared and views[place.line] == 1)
    return carried if len(carried) <= MOST_CARRIED else []


def _write(
    body: Body,
    tape: Tape,
    part: list[int],
    held: dict[Place, str],
    slots: dict[int, Place],
    saved: dict[int, Place],
) -> None:
    """`slots` are the values of earlier parts, and `saved` those that later parts need."""
    names: dict[int, str] = {}

    def name_of(argument: int | float) -> str:
        if isinstance(argument, float):
            return body.constant(argument)
        if argument not in names:
            place = slots.get(argument) or tape.instructions[argument].detail
            names[argument] = held.get(place) or body.load(place)
        return names[argument]

    for index in part:
        operation, arguments, detail = tape.instructions[index]
        values = [name_of(argument) for argument in arguments]
        if operation == "store" and detail in held:
            held[detail] = values[0]
        elif operation == "store":
            body.store(detail, values[0])
        elif operation == "shuffle":
            names[index] = body.shuffle(values[0], values[1], detail)
        else:
            names[index] = body.apply(operation, *values)
        if index in saved:
            body.store(saved[index], names[index])
