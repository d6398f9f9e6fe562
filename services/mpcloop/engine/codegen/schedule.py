"""Which of a tape's instructions are needed, how they are split, and what stays in registers."""

from collections import Counter

from mpcloop.engine.codegen.tape import Place, Tape

LONGEST = 900  # instructions in one function: LLVM's time grows faster than a block's length
WORTH_A_CUT = 250
MOST_CARRIED = 24  # more would not stay in registers


def split(tape: Tape) -> list[list[int]]:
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


def carried(tape: Tape, part: list[int]) -> list[Place]:
    """Return the shared places that can live in registers from one node to the next."""
    places = {i.detail for i in tape.instructions if i.operation in ("load", "store")}
    views = Counter(place.line for place in places)
    stored = {
        tape.instructions[i].detail for i in part if tape.instructions[i].operation == "store"
    }
    kept = sorted(place for place in stored if place.shared and views[place.line] == 1)
    return kept if len(kept) <= MOST_CARRIED else []
