import pytest
from click.testing import CliRunner

from mpcloop.cli import main

SOURCE = """
from mpcloop import Problem
problem = Problem("tank", horizon=5)
level, flow = problem.state("level"), problem.action("flow", bounds=(-1, 1))
problem.cost(stage=level**2 + flow**2)
problem.require("rim", level <= 2)
"""
INLINED = "casadi.interpolant('f', 'linear', [[0, 1]], [0, 1], {'inline': True})"


def check(tmp_path, source, *options):
    (tmp_path / "tank.py").write_text(source)
    return CliRunner().invoke(main, ["check", str(tmp_path / "tank.py"), *options])


def test_a_good_problem_prints_sizes_and_times(tmp_path):
    result = check(tmp_path, SOURCE + "problem.step(level=level + flow)")
    assert result.exit_code == 0
    assert all(words in result.output for words in ("1 (level)", "compile", "solved in", "µs"))


def test_a_faulty_problem_is_named(tmp_path):
    result = check(tmp_path, SOURCE)
    assert result.exit_code == 1 and "'level' has no dynamics" in result.output


def test_an_unsolvable_state_gives_advice(tmp_path):
    result = check(tmp_path, SOURCE + "problem.step(level=level + flow)", "--state", '{"level": 9}')
    assert result.exit_code == 1 and "infeasible" in result.output and "prefer()" in result.output


def test_inputs_that_were_made_up_are_named(tmp_path):
    source = SOURCE + "problem.step(level=level + flow - problem.forecast('draw'))"
    assert "all ones for --state, --forecast\n" in check(tmp_path, source).output
    assert "assumed" not in check(tmp_path, source, "--state", "[0]", "--forecast", "0").output


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        ("problem.prefer('band', 0 <= level <= 1, penalty=1)", "two relations"),
        ("problem.cost(peak=max(0, flow))", "fmax"),
        ("a, b = problem.state('pair', size=2)", "vertsplit"),
        (f"import casadi; {INLINED}(flow)", "no SX form"),
        ("problem.state('heat', bounds=(0, 1))", "problem.prefer()"),
        ("problem.action('v', size=2, bounds=[(0, 1), (0, 2)])", "one pair for each entry"),
        ("problem.learnable('k', [0, 1], bounds=[(0, 1), (0, 2)])", "one pair for each entry"),
    ],
)
def test_a_common_slip_gets_its_line_and_advice(tmp_path, slip, advice):
    result = check(tmp_path, SOURCE + slip)
    assert result.exit_code == 1 and "line 7" in result.output and advice in result.output
