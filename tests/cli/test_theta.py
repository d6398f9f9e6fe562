import json

import pytest
from click.testing import CliRunner

from mpcloop.cli import main
from mpcloop.examples import linear
from mpcloop.store import Store


@pytest.fixture
def group(tmp_path):
    with Store(str(tmp_path / "store.db")) as store:
        group = store.group(linear.problem.build().schema, "default")
        group.put({"B": [0.08, 0.2]}, reason="measured")
        yield group


@pytest.fixture
def theta(tmp_path, group):
    def run(name, *arguments, code=0):
        flags = ["--store", str(tmp_path / "store.db")]
        result = CliRunner().invoke(main, ["theta", name, "example:linear", *arguments, *flags])
        assert result.exit_code == code, result.output
        return result.output

    return run


def test_versions_are_listed_shown_and_compared(theta):
    assert "stable     measured" in theta("list").splitlines()[0]
    assert "B[0] 0.08 0.0312 0.0312" in " ".join(theta("show").split())
    rows = [line.split() for line in theta("compare", "0").splitlines()[1:]]
    assert rows == [["B[0]", "0.0312", "0.08", "0.0488"], ["B[1]", "0.25", "0.2", "-0.05"]]
    assert "measured" in theta("decisions")
    assert "no version 9" in theta("show", "9", code=1)


def test_a_waiting_version_is_rejected_or_approved_and_rolled_back(theta, group):
    initial = group.schema.theta_initial
    assert "no version is waiting" in theta("approve", code=1)
    group.publish(group.head(), initial, initial, "proposed", share=1.0, pending=True)
    theta("reject")
    assert group.head().pending is None and group.head().stable.theta[4] == 0.08
    group.publish(group.head(), initial, initial, "proposed", share=0.5, pending=True)
    assert theta("approve", "4") == "version 4 is on probation on 50% of the plants\n"
    assert theta("rollback") == "version 5 is in force\n"
    assert group.head().stable.theta[4] == 0.08


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_export_imports_exactly(theta, group, tmp_path, encoding):
    path = tmp_path / "theta.json"
    theta("export", "-o", str(path))
    path.write_text(path.read_text("utf-8"), encoding)
    theta("rollback", "0")
    theta("import", str(path))
    assert group.head().stable.theta.tolist() == group.version(1).theta.tolist()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("{", "is not JSON"),
        ("[1, 2]", "expected {"),
        (json.dumps({"theta": {"C": 1}}), "unknown name 'C'"),
        (json.dumps({"theta": {"B": [1, float("nan")]}}), "B[1] is nan"),
        (json.dumps({"theta": {}, "problem": "home"}), "is for the problem 'home'"),
        (json.dumps({"theta": {}, "format": 2}), "has format 2"),
    ],
)
def test_a_bad_file_changes_nothing(theta, group, tmp_path, contents, message):
    (tmp_path / "theta.json").write_text(contents)
    assert message in theta("import", str(tmp_path / "theta.json"), code=1)
    assert group.head().latest == 1


def test_learning_is_paused_and_resumed(theta, group):
    theta("pause")
    assert group.head().paused and "paused" in theta("list")
    theta("resume")
    assert not group.head().paused and "paused" not in theta("list")


@pytest.mark.parametrize("name", ["list", "show", "export", "rollback"])
def test_an_empty_group_is_not_passed_off_as_the_one_in_use(theta, name):
    output = theta(name, "--group", "defualt", code=1)
    assert "nothing yet for linear/defualt" in output and "there are: default" in output


def test_an_empty_group_can_be_seeded(theta, tmp_path):
    path = str(tmp_path / "theta.json")
    theta("export", "0", "-o", path, "--group", "new")
    assert "nothing yet" in theta("import", path, "--group", "new")
    assert "imported" in theta("list", "--group", "new")
