"""One step of the three-stage Lobatto IIIC method, for stiff models.

It has order four, and damps a mode of rate λ by about 6/(λ dt)². Newton's method finds the stages
in a loop that is not differentiated. Two more steps with the loop's last matrix change nothing but
make the first and second derivatives exact.
"""

from collections.abc import Callable

import casadi as ca

from mpcloop.problem.calls import settle
from mpcloop.problem.symbols import column, holds

TABLEAU = ca.DM([[2, -4, 2], [2, 5, -1], [2, 8, 2]]) / 12
# Near a state of zero, rounding in the rate's larger terms can keep the loop from ever settling.
ROUNDING = 1e-10
Factors = dict[tuple[int, int], ca.SX]


def lobatto(rate: Callable[[ca.SX], ca.SX], x: ca.SX, dt: float) -> ca.SX:
    start, stages = ca.SX.sym("start", x.numel()), ca.SX.sym("stages", 3, x.numel())
    rates = ca.horzcat(*(rate(stages[i, :].T) for i in range(3))).T
    z, residual = ca.vec(stages), ca.vec(stages - ca.repmat(start.T, 3) - dt * TABLEAU @ rates)
    others = column([s for s in ca.symvar(residual) if not holds(s, column([z, start]))])
    factors = _factorised(ca.jacobian(residual, z))

    change = _solved(factors, residual)
    size = ca.fabs(z) + ca.repmat(ca.fabs(start.T), 3)[:]
    tolerance = 1e-9 * size + 1e-14 * ca.mmax(size)
    unsettled, far = (ca.mmax(ca.fabs(change) > tolerance + floor) for floor in (0, ROUNDING))
    results = [z - change, column(list(factors.values())), far, unsettled]
    loop = settle([z, column([start, others])], results)
    found, entries, failed, _ = loop(ca.repmat(x.T, 3)[:], column([x, others]))

    factors = dict(zip(factors, entries.nonzeros(), strict=True))
    for _ in range(2):
        found -= _solved(factors, ca.substitute(residual, column([z, start]), column([found, x])))
    return found[2::3] + ca.log(1 - failed)  # infinite where Newton's method has failed


def _factorised(matrix: ca.SX) -> Factors:
    """LU factors, the pivots inverted. Without row swaps they keep zeros and ignore units."""
    positions = zip(*matrix.sparsity().get_triplet(), strict=True)
    entries = dict(zip(positions, matrix.nonzeros(), strict=True))
    for k in range(matrix.size1()):
        entries[k, k] = 1 / entries[k, k]
        right = [j for j in range(k + 1, matrix.size1()) if (k, j) in entries]
        for i in (i for i in range(k + 1, matrix.size1()) if (i, k) in entries):
            entries[i, k] = entries[i, k] * entries[k, k]
            for j in right:
                entries[i, j] = entries.get((i, j), 0) - entries[i, k] * entries[k, j]
    return entries


def _solved(factors: Factors, right: ca.SX) -> ca.SX:
    result = ca.densify(right).nonzeros()
    for i, j in sorted(key for key in factors if key[0] > key[1]):
        result[i] = result[i] - factors[i, j] * result[j]
    for i, j in sorted((key for key in factors if key[0] <= key[1]), reverse=True):
        result[i] = result[i] * factors[i, i] if i == j else result[i] - factors[i, j] * result[j]
    return column(result)
