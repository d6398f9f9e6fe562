"""Rewrite `abs`, `fmax` and `fmin` as smooth terms with the same minimum.

A convex expression is the maximum of smooth pieces. In a cost, two pieces are one of them plus a
hinge, and more are an auxiliary variable that lies above each. In a limit, each piece is a row.
"""

from dataclasses import dataclass, field, replace
from itertools import product

import casadi as ca

from mpcloop.problem.errors import ProblemError
from mpcloop.problem.program import RowKind
from mpcloop.problem.symbols import column, holds

KINKS = (ca.OP_FABS, ca.OP_FMAX, ca.OP_FMIN)
POWERS = (ca.OP_POW, ca.OP_CONSTPOW)
MAX_PIECES = 16  # beyond this, a sum of kinks gets auxiliary variables instead


@dataclass
class Terms:
    """Smooth parts of one stage."""

    costs: list[ca.SX] = field(default_factory=list)
    rows: list[tuple[ca.SX, RowKind]] = field(default_factory=list)
    auxiliaries: list[tuple[ca.SX, ca.SX]] = field(default_factory=list)  # (symbol, guess)
    guards: list[tuple[ca.SX, str]] = field(default_factory=list)  # (must not be negative, part)
    inexact: list[str] = field(default_factory=list)

    def extend(self, other: "Terms") -> None:
        for name, items in vars(self).items():
            items.extend(getattr(other, name))

    @property
    def everything(self) -> ca.SX:
        return column([*self.costs, *(h for h, _ in self.rows)])

    def unless(self, off: ca.SX) -> "Terms":
        """Return the same terms, with no cost and slack rows in nodes where `off` is 1."""
        if off.is_zero():
            return self
        rows = [(ca.if_else(off, -1.0 * (k is not RowKind.EQUAL), h), k) for h, k in self.rows]
        return replace(self, costs=[ca.if_else(off, 0, cost) for cost in self.costs], rows=rows)

    def hinges_on(self, symbols: ca.SX) -> list[int]:
        return [
            i
            for i, (h, kind) in enumerate(self.rows)
            if kind is RowKind.HINGE and holds(h, symbols)
        ]

    def blunt(self, hinge: int, width: ca.SX) -> None:
        """Replace max(0, h) by its mean over h ± width, as noise would."""
        h, kind = self.rows[hinge]
        self.rows[hinge] = ((h - width) / 2, kind)
        self.rows.append(((h + width) / 2, kind))

    def substituted(self, old: ca.SX, new: ca.SX, weight: ca.SX | float = 1.0) -> "Terms":
        def moved(expression: ca.SX) -> ca.SX:
            return ca.substitute(expression, old, new)

        return Terms(
            [weight * moved(cost) for cost in self.costs],
            [(moved(h) * (weight if kind is RowKind.HINGE else 1), kind) for h, kind in self.rows],
            [(symbol, moved(guess)) for symbol, guess in self.auxiliaries],
            [(moved(guard), part) for guard, part in self.guards],
            self.inexact,
        )


class Smoother:
    """Collects the `terms` of one named part of a problem."""

    def __init__(self, part: str, decisions: ca.SX) -> None:
        self.part, self.decisions, self.terms = part, decisions, Terms()
        self._kinked: set[int] = set()

    def cost(self, expression: ca.SX) -> Terms:
        self._find_kinks(expression)
        pending = [(expression, ca.SX(1))]
        while pending:
            term, factor = pending.pop()
            if self._has_kink(term) and (parts := self._linear_parts(term, factor)):
                pending += parts
                continue
            pieces = self._pieces(term, factor)
            if len(pieces) == 2:
                base, other = sorted(pieces, key=self._varies)
                self.terms.rows.append((other - base, RowKind.HINGE))
                self.terms.costs.append(base)
            else:
                self.terms.costs.append(self._above(pieces, factor * term))
        return self.terms

    def limit(self, h: ca.SX, kind: RowKind) -> Terms:
        self._find_kinks(h)
        if kind is RowKind.EQUAL:
            self.terms.rows.append((self._opaque(h), kind))
        else:
            self.terms.rows += [(piece, kind) for piece in self._pieces(h, ca.SX(1))]
        return self.terms

    def _pieces(self, e: ca.SX, factor: ca.SX) -> list[ca.SX]:
        """Return smooth expressions whose maximum is factor · e."""
        if not self._has_kink(e):
            return [factor * e]
        if e.op() in KINKS:
            self.terms.guards.append((-factor if e.is_op(ca.OP_FMIN) else factor, self.part))
            if e.is_op(ca.OP_FABS):
                return self._pieces(e.dep(0), factor) + self._pieces(e.dep(0), -factor)
            return self._pieces(e.dep(0), factor) + self._pieces(e.dep(1), factor)
        if parts := self._linear_parts(e, factor):
            groups = [self._pieces(*part) for part in parts]
            if len(groups) == 2 and len(groups[0]) * len(groups[1]) > MAX_PIECES:
                pairs = zip(groups, parts, strict=True)
                groups = [[self._above(group, w * term)] for group, (term, w) in pairs]
            return [sum(choice) for choice in product(*groups)]
        if _is_smooth_power(e):
            return [factor * e]
        if _rises_with_argument(e) and _is_convex(e.dep(0)):
            self.terms.guards.append((factor, self.part))
            inner = self._above(self._pieces(e.dep(0), ca.SX(1)), e.dep(0))
            unary = e.n_dep() == 1
            outer = ca.SX.unary(e.op(), inner) if unary else ca.SX.binary(e.op(), inner, e.dep(1))
            return [factor * outer]
        return [factor * self._opaque(e)]

    def _linear_parts(self, e: ca.SX, factor: ca.SX) -> list[tuple[ca.SX, ca.SX]]:
        """Return (term, factor) pairs that add up to factor · e, or none if e is not linear."""
        op = e.op()
        if op in (ca.OP_ADD, ca.OP_SUB):
            return [(e.dep(0), factor), (e.dep(1), factor if op == ca.OP_ADD else -factor)]
        if op in (ca.OP_NEG, ca.OP_TWICE):
            return [(e.dep(0), -factor if op == ca.OP_NEG else 2 * factor)]
        if op == ca.OP_DIV and not self._varies(e.dep(1)):
            return [(e.dep(0), factor / e.dep(1))]
        if op == ca.OP_MUL:
            fixed, other = sorted((e.dep(0), e.dep(1)), key=self._varies)
            return [] if self._varies(fixed) else [(other, factor * fixed)]
        return []

    def _above(self, pieces: list[ca.SX], guess: ca.SX) -> ca.SX:
        if len(pieces) == 1:
            return pieces[0]
        bound = ca.SX.sym("above")
        self.terms.auxiliaries.append((bound, guess))
        self.terms.rows += [(piece - bound, RowKind.FIRM) for piece in pieces]
        return bound

    def _opaque(self, e: ca.SX) -> ca.SX:
        if self._has_kink(e):
            self.terms.inexact.append(self.part)
        return e

    def _varies(self, e: ca.SX) -> bool:
        symbols = [self.decisions, *(symbol for symbol, _ in self.terms.auxiliaries)]
        return holds(e, ca.vertcat(*symbols))

    def _has_kink(self, e: ca.SX) -> bool:
        return e.element_hash() in self._kinked

    def _find_kinks(self, expression: ca.SX) -> None:
        if not _has_operation(expression, KINKS):
            return
        graph = ca.Function("graph", ca.symvar(expression), [expression])
        for e in ca.vertsplit(graph.instructions_sx()):  # arguments come before their uses
            if e.is_leaf() or e.is_call() or e.is_output():
                continue
            below = any(self._has_kink(e.dep(i)) for i in range(e.n_dep()))
            if below or (e.op() in KINKS and self._varies(e)):
                self._kinked.add(e.element_hash())


def check_guards(terms: Terms, theta: ca.SX, initial: ca.DM) -> list[ca.SX]:
    """Refuse kinks that are concave at the initial θ. Return the guards that inputs can change."""
    for guard, part in terms.guards:
        value = ca.substitute(guard, theta, ca.SX(initial))
        if value.is_constant() and float(value) < 0:
            raise ProblemError(
                f"{part} has a concave kink: abs and fmax need a positive weight in a cost or on "
                "the small side of a limit, and fmin a negative one"
            )
    return [guard for guard, _ in terms.guards if not guard.is_constant()]


def _has_operation(expression: ca.SX, operations: tuple[int, ...]) -> bool:
    graph = ca.Function("graph", ca.symvar(expression), [expression])
    return any(graph.instruction_id(k) in operations for k in range(graph.n_instructions()))


def _exponent(e: ca.SX) -> float:
    if e.op() in POWERS and e.dep(1).is_constant():
        return float(e.dep(1))
    return {ca.OP_SQ: 2.0, ca.OP_SQRT: 0.5}.get(e.op(), 0.0)


def _is_smooth_power(e: ca.SX) -> bool:
    """Whether e is like max(0, h)², whose slope is continuous."""
    if _exponent(e) <= 1 or e.dep(0).op() not in KINKS:
        return False
    kink = e.dep(0)
    return kink.is_op(ca.OP_FABS) or kink.dep(0).is_zero() or kink.dep(1).is_zero()


def _rises_with_argument(e: ca.SX) -> bool:
    return e.is_op(ca.OP_EXP) or (_exponent(e) >= 1 and _is_nonnegative(e.dep(0)))


def _is_nonnegative(e: ca.SX) -> bool:
    if e.is_constant():
        return float(e) >= 0
    if e.op() in (ca.OP_ADD, ca.OP_MUL, ca.OP_FMAX):
        combine = any if e.is_op(ca.OP_FMAX) else all
        return combine(_is_nonnegative(e.dep(i)) for i in range(2))
    return e.op() in (ca.OP_FABS, ca.OP_SQ, ca.OP_SQRT, ca.OP_EXP)


def _is_convex(e: ca.SX) -> bool:
    """Whether the kinks of e all point down, so that a variable can lie above them."""
    trial = Smoother("", ca.vertcat(*ca.symvar(e))).cost(e)
    return not trial.inexact and all(_is_nonnegative(guard) for guard, _ in trial.guards)
