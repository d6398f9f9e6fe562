"""Random problems, stated twice: in odd units through `Problem`, and plainly for IPOPT."""

import casadi as ca
import numpy as np

from mpcloop import Problem


class RandomProblem:
    """Features and units are drawn from the seed. Non-linear ones are mild, with one minimum."""

    def __init__(self, seed, largest=4):
        self.rng = rng = np.random.default_rng(seed)
        self.nx, self.nu = nx, nu = rng.integers(1, largest + 1), rng.integers(1, 4)
        self.horizon, self.discount = int(rng.integers(nx + 2, 20)), rng.choice([1, 0.95, 0.7])
        a = rng.normal(size=(nx, nx))
        self.a = a * rng.uniform(0.5, 1.1) / np.abs(np.linalg.eigvals(a)).max()
        self.b, self.e = rng.normal(size=(nx, nu)), rng.normal(size=nx) / 10
        self.q, self.r = rng.uniform(0.1, 2, nx), 10 ** rng.uniform(-2, 0.5, nu)
        self.slope, self.row = rng.normal(size=nx) / 2, rng.normal(size=nx)
        self.penalty = 10 ** rng.uniform(-1, 3)
        odds = {"bent": 0.4, "bounds": 0.8, "rate": 0.3, "move": 0.3, "absolute": 0.4, "peak": 0.3}
        odds |= {"soft": 0.5, "hard": 0.3, "ball": 0.2, "mix": 0.2 * (nu > 1), "end": 0.2}
        self.has = {name for name, odd in odds.items() if rng.random() < odd}
        self.x_unit, self.u_unit, self.cost_unit = (
            10 ** rng.uniform(-4, 6, size) for size in (nx, nu, ())
        )
        self.theta = np.array([1.0, 0.3, 0.8])

    def dynamics(self, x, u, p, theta):
        return (
            self.a @ x + theta[0] * self.b @ u + self.e * p + ("bent" in self.has) * ca.sin(x) / 20
        )

    def smooth_cost(self, x, u, move, p, theta):
        cost = (
            ca.dot(self.q, (x - theta[1]) ** 2) + ca.dot(self.r, u**2) + p * ca.dot(self.slope, x)
        )
        return cost + ("move" in self.has) * ca.sumsqr(move)

    def problem(self):
        has, problem = self.has, Problem("random", self.horizon, discount=self.discount)
        x = problem.state("x", size=self.nx) / self.x_unit
        raw = problem.action(
            "u",
            size=self.nu,
            bounds=(-self.u_unit, self.u_unit) if "bounds" in has else None,
            max_change=0.4 * self.u_unit if "rate" in has else None,
        )
        u, move = raw / self.u_unit, problem.change(raw) / self.u_unit
        p, theta = problem.forecast("p"), problem.learnable("theta", self.theta)
        problem.step(x=self.x_unit * self.dynamics(x, u, p, theta))
        problem.cost(smooth=self.cost_unit * self.smooth_cost(x, u, move, p, theta))
        problem.terminal_cost(end=self.cost_unit * ca.sumsqr(x))
        if "absolute" in has:
            problem.cost(absolute=self.cost_unit * theta[2] * ca.norm_1(u))
        if "peak" in has:
            problem.cost(peak=self.cost_unit * ca.norm_inf(ca.vertcat(u, x[0])))
        if "soft" in has:
            problem.prefer(
                "soft", x <= theta[2] / 4, x >= -1, penalty=self.penalty * self.cost_unit
            )
        if "hard" in has:
            problem.require(
                "hard", self.x_unit[0] * ca.dot(self.row, x) <= self.x_unit[0] * theta[2]
            )
        if "ball" in has:
            problem.require("ball", ca.sumsqr(u) <= theta[2])
        if "mix" in has:
            problem.require("mix", u[0] + 2 * u[1] == x[0] / 5)
        if "end" in has:
            problem.require("end", self.x_unit[0] * x[0] == 0, at="end")
        return problem

    def sample(self):
        """Return a state, a forecast and a previous action, in plain units."""
        rng = self.rng
        return (
            rng.normal(size=self.nx),
            rng.normal(size=self.horizon),
            rng.uniform(-0.3, 0.3, self.nu),
        )

    def reference(self):
        """Return solve(state, forecast, previous, theta) -> (actions, value), or None."""
        has, opti = self.has, ca.Opti()
        xs, us = opti.variable(self.nx, self.horizon), opti.variable(self.nu, self.horizon)
        given = [opti.parameter(n) for n in (self.nx, self.horizon, self.nu, 3)]
        x, forecast, previous, theta = given

        def above(*expressions):
            bound = opti.variable(expressions[0].numel())
            for expression in expressions:
                opti.subject_to(bound >= expression)
            return ca.sum1(bound)

        total = self.discount**self.horizon * ca.sumsqr(xs[:, -1])
        for k in range(self.horizon):
            u, y, p = us[:, k], xs[:, k], forecast[k]
            opti.subject_to(y == self.dynamics(x, u, p, theta))
            cost = self.smooth_cost(x, u, u - previous, p, theta)
            if "bounds" in has:
                opti.subject_to(opti.bounded(-1, u, 1))
            if "rate" in has:
                opti.subject_to(opti.bounded(-0.4, u - previous, 0.4))
            if "absolute" in has:
                cost += theta[2] * above(u, -u)
            if "peak" in has:
                cost += above(*ca.vertsplit(ca.vertcat(u, -u, x[0], -x[0])))
            if "soft" in has:
                cost += (
                    self.discount
                    * self.penalty
                    * above(y - theta[2] / 4, -1 - y, ca.DM(self.nx, 1))
                )
            if "hard" in has:
                opti.subject_to(ca.dot(self.row, y) <= theta[2])
            if "ball" in has:
                opti.subject_to(ca.sumsqr(u) <= theta[2])
            if "mix" in has:
                opti.subject_to(u[0] + 2 * u[1] == x[0] / 5)
            total, x, previous = total + self.discount**k * cost, y, u
        if "end" in has:
            opti.subject_to(x[0] == 0)
        opti.minimize(total)
        options = {"print_level": 0, "sb": "yes", "tol": 1e-12, "bound_relax_factor": 0}
        opti.solver("ipopt", {"print_time": False, "expand": True}, options)

        def solve(*values):
            for parameter, value in zip(given, values, strict=True):
                opti.set_value(parameter, value)
            try:
                answer = opti.solve()
            except RuntimeError:
                return None
            return np.reshape(answer.value(us), us.shape).T, answer.value(total)

        return solve
