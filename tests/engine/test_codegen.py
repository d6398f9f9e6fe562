import os
import subprocess
import sys

import casadi as ca
import numpy as np
import pytest
import scipy.special
from pytest import approx

from mpcloop import ProblemError
from mpcloop.engine import vectorize

UNARY = """ASSIGN NEG EXP LOG SQRT SQ TWICE SIN COS TAN ASIN ACOS ATAN NOT FLOOR CEIL FABS SIGN ERF
    INV SINH COSH TANH ASINH ACOSH ATANH LOG1P EXPM1"""
BINARY = """ADD SUB MUL DIV POW CONSTPOW LT LE EQ NE AND OR FMOD REMAINDER COPYSIGN IF_ELSE_ZERO
    FMIN FMAX ATAN2 HYPOT"""


def test_every_scalar_operation_agrees_with_casadi():
    x = ca.SX.sym("x", 2)
    results = [ca.SX.unary(getattr(ca, f"OP_{name}"), x[0]) for name in UNARY.split()]
    results += [ca.SX.binary(getattr(ca, f"OP_{name}"), x[0], x[1]) for name in BINARY.split()]
    function = ca.Function("all", [x], [ca.vertcat(*results)])
    points = np.vstack(
        [np.random.default_rng(0).normal(size=(50, 2)) * 2, [[0, 1], [1, 1], [2, 0]]]
    )
    wanted = function.map(len(points))(points.T).full().T
    assert vectorize(function)(points) == approx(wanted, rel=1e-12, nan_ok=True)


def test_erfinv():
    x, points = ca.SX.sym("x"), np.linspace(-0.999999, 0.999999, 101)[:, None]
    got = vectorize(ca.Function("erfinv", [x], [ca.erfinv(x)]))(points)
    assert got == approx(scipy.special.erfinv(points), rel=1e-9, abs=1e-12)


def test_a_long_function_is_split_without_losing_values():
    a, rng = ca.SX.sym("a", 14, 14), np.random.default_rng(0)
    function = ca.Function("cube", [a], [a @ a @ a, ca.trace(a)])
    matrices = rng.normal(size=(11, 14, 14))
    cubes, traces = vectorize(function)(matrices.reshape(11, -1))
    assert cubes == approx((matrices @ matrices @ matrices).reshape(11, -1))
    assert traces[:, 0] == approx(np.trace(matrices, axis1=1, axis2=2))


def test_what_cannot_be_compiled_is_refused_by_name():
    x, z = ca.SX.sym("x"), ca.SX.sym("z")
    with pytest.raises(ProblemError, match="printme"):
        vectorize(ca.Function("noisy", [x], [ca.SX.binary(ca.OP_PRINTME, x, 1)]))
    finder = ca.rootfinder("cube_root", "newton", {"x": z, "p": x, "g": z**3 - x})
    with pytest.raises(ProblemError, match="cube_root"):
        vectorize(ca.Function("calls", [x], [finder(1, x)]))


def test_the_cache_is_used_and_survives_damage(tmp_path):
    def run():
        code = "from mpcloop import Solver; from mpcloop.examples.battery import problem;"
        code += "assert Solver(problem).solve(0.5).ok"
        environment = os.environ | {"MPCLOOP_CACHE": str(tmp_path)}
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        (path,) = tmp_path.iterdir()
        return path, path.stat().st_mtime_ns

    path, written = run()
    assert run() == (path, written)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)
    assert run()[1] != written
