import numpy as np
import pytest
from click.testing import CliRunner
from python_calamine import CalamineWorkbook

from mpcloop import Loop
from mpcloop.cli import main
from mpcloop.examples import linear
from mpcloop.learner import read_transitions
from mpcloop.logs import export_steps, exporting, import_steps, read_logs
from mpcloop.problem import InputError
from mpcloop.store import End, Store
from tests.logs import samples
from tests.logs.samples import SCHEMA, rows, text
from tests.store.samples import steps as random_steps


@pytest.fixture
def run(tmp_path, store_url):
    def run(command, *arguments, files=()):
        paths = [tmp_path / f"{number}.csv" for number in range(len(files))]
        for path, contents in zip(paths, files, strict=True):
            path.write_text(contents)
        words = [command, samples.__file__, *paths, *arguments, "--store", store_url]
        return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)

    return run


@pytest.fixture
def stored(store_url):
    with Store(store_url) as store:
        yield store.group(SCHEMA)


def test_importing_twice_adds_nothing(run, stored):
    assert "added 11 transitions" in run("import", files=[text(), text()]).output
    assert "added nothing" in run("import", files=[text(separator=";")]).output
    assert stored.steps.usage().records == 12


def test_overlapping_logs_add_each_transition_once(run, stored):
    table = rows(30)
    run("import", files=[text(table[10:20])])
    assert "added 20 transitions" in run("import", files=[text(table)]).output
    assert sorted(read_transitions(stored).state[:, 0]) == sorted(row[1] for row in table[:-1])


def test_runs_on_a_stopwatch_may_grow_but_are_not_mistaken_for_each_other(run):
    first = [[i / 4, *row[1:]] for i, row in enumerate(rows())]
    other = [*first[:4], *([row[0], 30, *row[2:]] for row in first[4:6]), *first[6:]]
    run("import", files=[text(first[:8])])
    assert "added 4 transitions" in run("import", files=[text(first)]).output
    assert "added 11 transitions" in run("import", files=[text(other)]).output
    assert "added nothing" in run("import", files=[text(first), text(other)]).output


def test_nothing_is_half_imported(run, stored):
    result = run("import", files=[text(), text() + "2024-04-01 00:00:00,hot,1,1,1\n"])
    assert result.exit_code == 1
    assert "1.csv, row 14, column 'room'" in result.output
    assert stored.steps.usage().records == 0


def test_an_import_never_pushes_older_steps_out(run, stored):
    result = run("import", "--retention", "4kB", files=[text(rows(200))])
    assert result.exit_code == 1
    assert "larger retention" in result.output
    assert stored.steps.usage().records == 0


def test_export_does_not_replace_a_file_unasked(run, tmp_path):
    run("import", files=[text()])
    assert "--force" in run("export", tmp_path / "0.csv").output
    assert (tmp_path / "0.csv").read_text() == text()
    assert "wrote 12 steps" in run("export", tmp_path / "0.csv", "--force").output


@pytest.fixture(scope="module")
def served():
    with Loop(linear.problem) as loop:
        for seed, name in enumerate(["=1+1", "'quoted", "høst, 2"]):
            plant, link, cost, applied = linear.Plant(seed), loop.plant(name), None, None
            for _ in range(8):
                applied = 0.9 * link.step(plant.state, cost=cost, applied=applied).action
                cost = plant.step(applied)
            link.end(plant.state, cost=cost, terminal=seed == 1)
        yield loop.group()


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_served_steps_come_back_from_a_file(served, tmp_path, suffix):
    path = tmp_path / f"steps{suffix}"
    assert export_steps(served, path) == 27
    steps = read_logs(served.schema, [path])
    assert set(steps.plants.values()) == {"=1+1", "'quoted", "høst, 2"}
    assert import_steps(served, [steps]) == 0
    with Store("memory:") as store:
        group = store.group(served.schema)
        assert import_steps(group, [steps]) == 24
        before, after = read_transitions(served), read_transitions(group)
    for name in ("state", "action", "next_state", "cost", "terminal", "time"):
        np.testing.assert_allclose(getattr(after, name), getattr(before, name), rtol=1e-14)


def test_text_stays_text_in_a_spreadsheet(served, tmp_path):
    export_steps(served, tmp_path / "steps.csv")
    assert ",'=1+1," in (tmp_path / "steps.csv").read_text("utf-8")
    export_steps(served, tmp_path / "steps.xlsx")
    book = CalamineWorkbook.from_path(tmp_path / "steps.xlsx")
    sheet = book.get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.to_python()[1][1] == "=1+1"  # a formula would read as its result


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_numbers_and_ids_come_back_exactly(tmp_path, suffix):
    ids = ["007", "1e5", "true", "2024-01-01", "_x0041_", "<&>", "http://a.b", "{=A1}"]
    extremes = [0.1 + 0.2, 5e-324, 1.7976931348623157e308, 2.0**63, -1e-300]
    with Store("memory:") as store:
        group, written = store.group(SCHEMA), {}
        for number, name in enumerate(ids):
            run = random_steps(SCHEMA, 50, 100 * number, name)
            run.records["state"][:5, 0], run.records["end"][-1] = extremes, End.TRUNCATED
            group.append(run)
            written[name] = run.records["state"].tolist()
        export_steps(group, tmp_path / f"steps{suffix}")
    back = read_logs(SCHEMA, [tmp_path / f"steps{suffix}"])
    records = back.records
    read = {name: records["state"][records["plant"] == key] for key, name in back.plants.items()}
    assert {name: states.tolist() for name, states in read.items()} == written


@pytest.mark.parametrize("limit", ["rows", "columns"])
def test_what_a_sheet_cannot_hold_is_refused(served, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(exporting, f"SHEET_{limit.upper()}", 5)
    with pytest.raises(InputError, match=f"a sheet holds 5 {limit}, not .*use .csv"):
        export_steps(served, tmp_path / "steps.xlsx")
    assert not list(tmp_path.iterdir())
