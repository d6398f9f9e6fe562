"""A tape as a kernel: an LLVM function that runs it on each of a list of nodes.

    void kernel(double *memory, int64 *offsets, int64 count, int64 stride)

The nodes lie at `memory + offsets[i * stride]`, and the shared memory at `memory` itself. A long
tape becomes several functions, which hand values on through scratch memory.
"""

from mpcloop.engine.codegen import schedule
from mpcloop.engine.codegen.operations import Body
from mpcloop.engine.codegen.tape import Place, Routine, Tape
from mpcloop.engine.codegen.target import LANES

_KERNEL = """\
define void @{name}(ptr %memory, ptr %offsets, i64 %count, i64 %stride) #0 {{
  tail call void @{name}.loop(ptr %memory, ptr %memory, ptr %offsets, i64 %count, i64 %stride)
  ret void
}}
define internal void @{name}.loop(
    ptr noalias %shared, ptr noalias %nodes, ptr noalias %offsets, i64 %count, i64 %stride) #0 {{
entry:
  {before}
  br label %loop
loop:
  %left = phi i64 [%count, %entry], [%fewer, %loop]
  %cursor = phi ptr [%offsets, %entry], [%ahead, %loop]
  {phis}
  %offset = load i64, ptr %cursor
  %node = getelementptr inbounds double, ptr %nodes, i64 %offset
  {body}
  %ahead = getelementptr i64, ptr %cursor, i64 %stride
  %fewer = sub i64 %left, 1
  %done = icmp eq i64 %fewer, 0
  br i1 %done, label %exit, label %loop
exit:
  {after}
  ret void
}}"""
_PART = """\
define internal void @{name}(ptr noalias %shared, ptr noalias %node) #0 {{
  {body}
  ret void
}}"""
_ROUTINE = """\
define internal void @{name}(ptr %frame) #0 {{
entry:
  br label %loop
loop:
  %left = phi i64 [{most}, %entry], [%fewer, %loop]
  {body}
  %last = getelementptr double, ptr %frame, i64 {flag}
  %flags = load <{width} x double>, ptr %last, align 8
  %lanes = fcmp one <{width} x double> %flags, zeroinitializer
  %bits = bitcast <{width} x i1> %lanes to i{width}
  %unsettled = icmp ne i{width} %bits, 0
  %fewer = sub i64 %left, 1
  %allowed = icmp ne i64 %fewer, 0
  %again = and i1 %unsettled, %allowed
  br i1 %again, label %loop, label %exit
exit:
  ret void
}}"""


class Module:
    """Kernels that share the scratch memory from `scratch_start` up to `size`."""

    def __init__(self, scratch_start: int, declarations: set[str] | None = None) -> None:
        self.size = self._free = scratch_start
        self._declarations = set() if declarations is None else declarations
        self._functions: list[str] = []
        self._frames: dict[str, int] = {}

    @property
    def text(self) -> str:
        attributes = 'attributes #0 = { nounwind noinline "prefer-vector-width"="512" }'
        return "\n".join([*sorted(self._declarations), *self._functions, attributes])

    def add(self, name: str, tape: Tape) -> None:
        self._prepare(tape)
        parts, body = schedule.split(tape), Body(tape.width, self._declarations)
        carried = schedule.carried(tape, parts[0]) if len(parts) == 1 else []
        first = [body.load(place) for place in carried]
        held = {place: f"%held{i}" for i, place in enumerate(carried)}
        before = body.take()
        if len(parts) == 1:
            self._write(body, tape, parts[0], held, {}, {})
        else:
            body.lines += self._add_parts(name, tape, parts, "ptr %shared, ptr %node")
        inside = body.take()
        for place, value in held.items():
            body.store(place, value)
        phis = "\n".join(
            f"%held{i} = phi {body.type} [{first[i]}, %entry], [{held[place]}, %loop]"
            for i, place in enumerate(carried)
        )
        text = _KERNEL.format(name=name, before=before, phis=phis, body=inside, after=body.take())
        self._functions.append(text)

    def _prepare(self, tape: Tape) -> None:
        """Add the tables that the tape reads and the routines that it calls."""
        for name, data in tape.tables.items():
            entries = ", ".join(f"double 0x{bits:016x}" for bits in data.view("u8").tolist())
            self._declarations.add(f"@{name} = private constant [{len(data)} x double] [{entries}]")
        for operation, _, routine in tape.instructions:
            if operation == "repeat" and routine.name not in self._frames:
                self._add_routine(routine)

    def _add_routine(self, routine: Routine) -> None:
        name, tape, width = routine.name, routine.tape, routine.tape.width
        inner = Module(routine.lines * width, self._declarations)
        inner._prepare(tape)
        body = "\n".join(inner._add_parts(name, tape, schedule.split(tape), "ptr %frame, ptr null"))
        flag = (routine.lines - 1) * width
        text = _ROUTINE.format(name=name, most=routine.most, body=body, flag=flag, width=width)
        self._functions += [*inner._functions, text]
        self._frames[name], self._free = self._free, self._free + inner.size
        self.size = max(self.size, self._free)

    def _add_parts(self, name: str, tape: Tape, parts: list[list[int]], pointers: str) -> list[str]:
        """Return the calls that run the parts."""
        last_use = {
            argument: number
            for number, part in enumerate(parts)
            for index in part
            for argument in tape.instructions[index].arguments
            if isinstance(argument, int)
        }
        slots: dict[int, Place] = {}
        free: list[Place] = []
        end = self._free
        for number, part in enumerate(parts):
            saved = {}
            for index in (i for i in part if last_use.get(i, number) > number):
                if not free:
                    free.append(Place(True, end))
                    end += tape.width
                saved[index] = free.pop()
            body = Body(tape.width, self._declarations)
            self._write(body, tape, part, {}, slots, saved)
            self._functions.append(_PART.format(name=f"{name}.{number}", body=body.take()))
            free += [slots.pop(index) for index in list(slots) if last_use[index] == number]
            slots |= saved
        self.size = max(self.size, -(-end // LANES) * LANES)
        return [f"call void @{name}.{number}({pointers})" for number in range(len(parts))]

    def _write(
        self,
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
            match operation:
                case "store" if detail in held:
                    held[detail] = values[0]
                case "store":
                    body.store(detail, values[0])
                case "shuffle":
                    names[index] = body.shuffle(values[0], values[1], detail)
                case "lookup":
                    names[index] = body.lookup(detail, len(tape.tables[detail]), values[0])
                case "repeat":
                    body.repeat(detail.name, self._frames[detail.name], values)
                    names[index] = body.constant(0.0)  # its results are read from the frame
                case "result":
                    routine, line = detail
                    names[index] = body.load(Place(True, self._frames[routine] + line * tape.width))
                case _:
                    names[index] = body.apply(operation, *values)
            if index in saved:
                body.store(saved[index], names[index])
