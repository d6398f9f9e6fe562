"""The inequalities and equalities of a node, and their elimination from the Newton system.

An inequality is h + s − e = 0, with the slack s ≥ 0 (multiplier μ). Only a hinge has an excess
e ≥ 0 (multiplier ν), and μ + ν stays equal to its price. With s, e and ν eliminated,

    dμ = σ (J dz + pull),    σ = 1 / (s/μ + e/ν + δ),

where δ is the small `GIVE`. An equality is the same with δ alone.
"""

from dataclasses import dataclass

import casadi as ca

from mpcloop.engine.kernels.contract import AMBIGUOUS, DOUBT, GIVE, Cell
from mpcloop.engine.kernels.expressions import head, join, tail
from mpcloop.engine.kernels.memory import Area, Field
from mpcloop.engine.kernels.shared import Shared
from mpcloop.problem import RowKind

Assignments = dict[Field, ca.SX]
ELASTIC_PRICE = 1e5  # of violating a row by its own size, in units of the cost scale
_SOFT = (RowKind.HINGE, RowKind.ELASTIC)
_ORDER = (*_SOFT, RowKind.BOUND, RowKind.FIRM, RowKind.HARD, RowKind.EQUAL)


def ordered(h: ca.SX, kinds: tuple[RowKind, ...]) -> tuple[ca.SX, list[RowKind]]:
    """Put hinges first and equalities last, so that s, e and ν each cover the first rows."""
    rows = []
    for row, kind in zip(ca.vertsplit(h) if kinds else [], kinds, strict=True):
        both = kind is RowKind.ELASTIC_EQUAL
        rows += [(row, RowKind.ELASTIC), (-row, RowKind.ELASTIC)] if both else [(row, kind)]
    rows.sort(key=lambda pair: _ORDER.index(pair[1]))
    return join(*(row for row, _ in rows)), [kind for _, kind in rows]


@dataclass(frozen=True)
class Step:
    ds: ca.SX
    de: ca.SX
    dmu: ca.SX


class Rows:
    """Rows h(z), for z = (x, u) or z = y. `mu` is part of the node's iterate."""

    def __init__(
        self, shared: Shared, area: Area, h: ca.SX, kinds: list[RowKind], z: ca.SX, mu: Field
    ) -> None:
        self.shared, self.kinds, self.count = shared, kinds, len(kinds)
        self.soft = sum(kind in _SOFT for kind in kinds)
        self.unequal = sum(kind is not RowKind.EQUAL for kind in kinds)
        self.expression, self.jacobian = h, ca.jacobian(h, z)

        def vectors(size: int, count: int) -> list[Field]:
            return [shared.memory.vector(area, size) for _ in range(count)]

        self.mu, self.J = mu, shared.memory.like(area, self.jacobian)
        self.h, self.dmu, self.sigma, self.over_mu, self.over_size, self.doubt = vectors(
            self.count, 6
        )
        self.s, self.ds = vectors(self.unequal, 2)
        self.e, self.de, self.nu, self.over_nu = vectors(self.soft, 4)

    @property
    def pairs(self) -> int:
        return self.unequal + self.soft

    @property
    def slacks(self) -> ca.SX:
        return join(self.s.column, self.e.column)

    @property
    def prices(self) -> ca.SX:
        return join(head(self.mu.column, self.unequal), self.nu.column)

    def of_kind(self, *kinds: RowKind) -> ca.DM:
        return ca.DM([kind in kinds for kind in self.kinds]) if self.count else ca.DM(0, 1)

    def padded(self, first: ca.SX) -> ca.SX:
        return join(first, ca.SX.zeros(self.count - first.numel()))

    def sizes(self, h: ca.SX, jacobian: ca.SX, variable_sizes: ca.SX) -> ca.SX:
        """How much each row can be expected to change. One that cannot has the size 1."""
        size = ca.densify(ca.fabs(jacobian) @ variable_sizes + ca.fabs(h))
        return size + (size == 0)

    def residual(self, h: ca.SX, s: ca.SX, e: ca.SX) -> ca.SX:
        return h + self.padded(s) - self.padded(e)

    def centred(self, h: ca.SX, size: ca.SX) -> Assignments:
        """Start near the central path, keeping what old multipliers say about the active set."""
        shared, soft, unequal = self.shared, self.soft, self.unequal
        barrier, near = shared[Cell.BARRIER], shared[Cell.CLOSENESS] * size
        elastic = ELASTIC_PRICE * shared[Cell.COST_SCALE] / size
        price = head(self.of_kind(RowKind.HINGE) + self.of_kind(RowKind.ELASTIC) * elastic, soft)
        violated = head(self.of_kind(RowKind.HINGE) * (h > 0), soft)
        old = ca.if_else(shared[Cell.COLD], self.padded(price * violated), self.mu.column)

        def pair(room: ca.SX, multiplier: ca.SX, least: ca.SX) -> tuple[ca.SX, ca.SX]:
            slack = ca.fmax(room, ca.fmin(barrier / ca.fmax(multiplier, 0), least))
            return slack, ca.fmax(multiplier, barrier / slack)

        # A bound's slack is its true distance, so that the action never leaves its bounds.
        bound = self.of_kind(RowKind.BOUND) * (h < -GIVE * size)
        least = ca.if_else(bound, 0, near) if self.count else near
        s, mu = pair(head(-h, unequal), head(old, unequal), head(least, unequal))
        e, nu = pair(head(h, soft), price - head(old, soft), head(near, soft))
        share = price / (head(mu, soft) + nu)
        mu = join(head(mu, soft) * share, tail(mu, soft))
        nu = nu * share
        return {
            self.s: ca.fmax(s, head(self.padded(barrier / head(mu, soft)), unequal)),
            self.e: ca.fmax(e, barrier / nu),
            self.mu: join(mu, tail(old, unequal)),
            self.nu: nu,
            **{step: ca.SX.zeros(step.column.shape) for step in (self.ds, self.de, self.dmu)},
        }

    def advanced(self, primal: ca.SX, dual: ca.SX) -> Assignments:
        return {
            self.s: self.s.column + primal * self.ds.column,
            self.e: self.e.column + primal * self.de.column,
            self.mu: self.mu.column + dual * self.dmu.column,
            self.nu: self.nu.column - dual * head(self.dmu.column, self.soft),
        }

    def weights(self, size: ca.SX) -> Assignments:
        typical = self.of_kind(RowKind.EQUAL) * self.shared[Cell.COST_SCALE] / size
        over_mu, over_nu = 1 / (ca.fabs(self.mu.column) + typical), 1 / self.nu.column
        give = (self.padded(self.s.column) + GIVE * size) * over_mu
        return {
            self.over_mu: over_mu,
            self.over_nu: over_nu,
            self.sigma: 1 / (give + self.padded(self.e.column * over_nu)),
            self.over_size: 1 / size,
        }

    def force(self, corrected: bool) -> ca.SX:
        """Return the rows' part of the Newton system's right-hand side."""
        pull = self._targets(corrected)[2]
        return self.J.value.T @ (self.mu.column + self.sigma.column * pull)

    def step(self, dz: ca.SX, corrected: bool) -> Step:
        to_s, to_e, pull = self._targets(corrected)
        dmu = self.sigma.column * (self.J.value @ dz + pull)
        ds = to_s - self.s.column * head(self.over_mu.column * dmu, self.unequal)
        de = to_e + self.e.column * self.over_nu.column * head(dmu, self.soft)
        return Step(ds, de, dmu)

    def stored(self, step: Step) -> Assignments:
        return {self.ds: step.ds, self.de: step.de, self.dmu: step.dmu}

    def price_steps(self, dmu: ca.SX) -> ca.SX:
        return join(head(dmu, self.unequal), -head(dmu, self.soft))

    def ratios(self, step: Step) -> tuple[ca.SX, ca.SX]:
        """Return the shares by which a full step shrinks the slacks, and their multipliers."""
        over_prices = join(head(self.over_mu.column, self.unequal), self.over_nu.column)
        return -join(step.ds, step.de) / self.slacks, -self.price_steps(step.dmu) * over_prices

    def ambiguity(self, step: Step) -> ca.SX:
        """For each row, the share by which it is neither active nor inactive."""
        primal, dual = self.ratios(step)
        pairs = ca.fabs(primal * dual).nonzeros()
        unsettled = self.of_kind(RowKind.EQUAL) * ca.fabs(step.dmu) * self.over_mu.column
        of_slack, of_excess = join(*pairs[: self.unequal]), join(*pairs[self.unequal :])
        return self.padded(of_slack) + self.padded(of_excess) + unsettled

    def wrong_way(self, step: Step, size: ca.SX) -> ca.SX:
        """A row jammed at its limit keeps the step short, but its multiplier turns negative."""
        sizes = join(head(size, self.unequal), head(size, self.soft))
        return -(self.prices + self.price_steps(step.dmu)) * sizes

    def doubts(self) -> ca.SX:
        """How much each row's stiffness counts against the gradients: 0 if it is clearly active."""
        ambiguity = self.ambiguity(Step(self.ds.column, self.de.column, self.dmu.column))
        return self._released() + (ambiguity > AMBIGUOUS) * (1 + ambiguity / DOUBT)

    def _released(self) -> ca.SX:
        """1 for rows that the last predictor step showed to be off their limit or kink."""
        vanishing = -self.dmu.column * self.over_mu.column > 0.5
        beyond = head(self.dmu.column, self.soft) * self.over_nu.column > 0.5
        return ca.fmax(self.padded(head(vanishing, self.unequal)), self.padded(beyond))

    def _targets(self, corrected: bool) -> tuple[ca.SX, ca.SX, ca.SX]:
        barrier = self.shared[Cell.BARRIER]
        second_order = self.shared[Cell.CORRECTOR] * self.dmu.column * corrected
        for_s = barrier - self.ds.column * head(second_order, self.unequal)
        for_e = barrier + self.de.column * head(second_order, self.soft)
        centre_s = for_s * head(self.over_mu.column, self.unequal)
        centre_e = for_e * self.over_nu.column
        pull = self.residual(self.h.column, centre_s, centre_e)
        return centre_s - self.s.column, centre_e - self.e.column, pull
