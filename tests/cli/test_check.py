from click.testing import CliRunner

from mpcloop.cli import main

SOURCE = """
from mpcloop import Problem
problem = Problem("tank", horizon=5)
level, flow = problem.state("level"), problem.action("flow", bounds=(-1, 1))
problem.cost(stage=level**2 + flow**2)
problem.require("rim", level <= 2)
"""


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
