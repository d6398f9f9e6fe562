"""One function's worth of LLVM IR text, written an operation at a time."""

import itertools
import struct

from mpcloop.engine.codegen.tape import Place
from mpcloop.engine.codegen.target import vector_symbol

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_COMPARISONS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}
_CHOICES = {"fmin": "olt", "fmax": "ogt"}
_INTRINSICS = ("sqrt", "fabs", "floor", "ceil", "copysign")


class Body:
    """Expects the pointers %node and %shared to be defined."""

    def __init__(self, width: int, declarations: set[str]) -> None:
        self.width, self.declarations = width, declarations
        self.type = "double" if width == 1 else f"<{width} x double>"
        self.lines: list[str] = []
        self._numbers = itertools.count()

    def take(self) -> str:
        """Return what has been written since the last call."""
        text, self.lines = "\n".join(self.lines), []
        return text

    def define(self, text: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {text}")
        return name

    def constant(self, number: float) -> str:
        bits = "0x" + struct.pack(">d", number).hex()
        return bits if self.width == 1 else f"splat (double {bits})"

    def load(self, place: Place) -> str:
        if not place.single or self.width == 1:
            return self.define(f"load {self.type}, ptr {self._address(place)}, align 8")
        item = self.define(f"load double, ptr {self._address(place)}")
        first = self.define(f"insertelement {self.type} poison, double {item}, i32 0")
        return self.shuffle(first, first, (0,) * self.width)

    def store(self, place: Place, value: str) -> None:
        self.lines.append(f"store {self.type} {value}, ptr {self._address(place)}, align 8")

    def shuffle(self, first: str, second: str, lanes: tuple[int, ...]) -> str:
        mask = f"<{self.width} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.define(f"shufflevector {self.type} {first}, {self.type} {second}, {mask}")

    def lookup(self, table: str, size: int, index: str) -> str:
        """The index is clamped, NaN too, so that no lane can read outside the table."""
        index = self.apply("fmax", index, self.constant(0.0))
        index = self.apply("fmin", index, self.constant(size - 1.0))
        whole, pointers, flags = (self.type.replace("double", k) for k in ("i32", "ptr", "i1"))
        offsets = self.define(f"fptosi {self.type} {index} to {whole}")
        places = self.define(f"getelementptr double, ptr @{table}, {whole} {offsets}")
        name = f"{self.type} @llvm.masked.gather.v{self.width}f64.v{self.width}p0"
        self.declarations.add(f"declare {name}({pointers}, i32, {flags}, {self.type})")
        arguments = f"{pointers} {places}, i32 8, {flags} splat (i1 true), {self.type} poison"
        return self.define(f"call {name}({arguments})")

    def repeat(self, routine: str, frame: int, arguments: list[str]) -> None:
        for line, argument in enumerate(arguments):
            self.store(Place(True, frame + line * self.width), argument)
        self.lines.append(f"call void @{routine}(ptr {self._address(Place(True, frame))})")

    def apply(self, operation: str, *arguments: str) -> str:
        kind, a, b = self.type, arguments[0], arguments[-1]
        if operation in _ARITHMETIC:
            return self.define(f"{_ARITHMETIC[operation]} contract arcp nsz {kind} {a}, {b}")
        if operation == "neg":
            return self.define(f"fneg contract nsz {kind} {a}")
        if operation == "copy":
            return a
        zero = self.constant(0.0)
        if operation in _CHOICES:
            return self._select(_CHOICES[operation], a, b, a, b)
        if operation in _COMPARISONS:
            return self._select(_COMPARISONS[operation], a, b, self.constant(1.0), zero)
        if operation == "if_else_zero":
            return self._select("une", a, zero, b, zero)
        if operation in _INTRINSICS:
            suffix = "f64" if self.width == 1 else f"v{self.width}f64"
            return self._call(f"llvm.{operation}.{suffix}", kind, arguments)
        if self.width == 1:
            return self._call(operation, kind, arguments)
        if symbol := vector_symbol(operation, len(arguments)):
            return self._call(symbol, kind, arguments)
        return self._lane_by_lane(operation, arguments)

    def _address(self, place: Place) -> str:
        base = "%shared" if place.shared else "%node"
        return self.define(f"getelementptr inbounds double, ptr {base}, i64 {place.offset}")

    def _select(self, comparison: str, a: str, b: str, yes: str, no: str) -> str:
        test = self.define(f"fcmp {comparison} {self.type} {a}, {b}")
        flags = self.type.replace("double", "i1")
        return self.define(f"select {flags} {test}, {self.type} {yes}, {self.type} {no}")

    def _call(self, name: str, kind: str, arguments: tuple[str, ...]) -> str:
        parameters = ", ".join([kind] * len(arguments))
        self.declarations.add(f"declare {kind} @{name}({parameters}) nounwind memory(none)")
        return self.define(f"call {kind} @{name}({', '.join(f'{kind} {a}' for a in arguments)})")

    def _lane_by_lane(self, name: str, arguments: tuple[str, ...]) -> str:
        result = "poison"
        for lane in range(self.width):
            items = (self.define(f"extractelement {self.type} {a}, i32 {lane}") for a in arguments)
            item = self._call(name, "double", tuple(items))
            result = self.define(f"insertelement {self.type} {result}, double {item}, i32 {lane}")
        return result
