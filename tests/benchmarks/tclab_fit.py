"""Fit a real heater board's step test, and simulate its sine test freely from the first row.

python -m tests.benchmarks.tclab_fit FOLDER

FOLDER is `data/` of github.com/dowlinglab/pyomo-doe, recorded by the Dowling Lab.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.linalg import expm

from mpcloop import Problem, offline
from mpcloop.logs import Dialect, read_logs
from mpcloop.offline.report import report

NOISE = 0.2  # °C

problem = Problem("board", horizon=60, dt=1.0)
heater, sensor = problem.state("heater"), problem.state("sensor")
power, ambient = problem.action("Q1", bounds=(0, 100)), problem.constant("ambient")
loss, contact = (problem.learnable(name, 0.05, bounds=(1e-4, 2)) for name in ("loss", "contact"))
mass = problem.learnable("mass", 5.0, bounds=(0.1, 100))
tip = problem.learnable("tip", 1.0, bounds=(0.01, 100))
flow = contact * (heater - sensor)
problem.ode(heater=(0.032 * power - loss * (heater - ambient) - flow) / mass, sensor=flow / tip)
problem.measure(T1=sensor, noise=NOISE)
problem.cost(error=(sensor - 50) ** 2)


def simulated_error(theta, path):
    """Simulate exactly, with nothing of mpcloop's."""
    log, (loss, contact, mass, tip) = np.genfromtxt(path, delimiter=",", names=True), theta
    rates = [[-loss - contact, contact, 0.032], [contact, -contact, 0], [0, 0, 0]]
    step, rise, errors = expm(rates / np.array([[mass], [tip], [1]]))[:2], np.zeros(2), []
    for row in log:
        errors.append(row["T1"] - log["T1"][0] - rise[1])
        rise = step @ [*rise, row["Q1"]]
    return np.sqrt(np.mean(np.square(errors)))


def main(folder):
    paths = folder / "tclab_step_test.csv", folder / "tclab_sine_test_5min_period.csv"
    dialect = Dialect(columns={"ambient": "T1"})
    at_rest = {"initial": {"heater": ambient, "sensor": ambient}}
    none = {"heater": 0, "sensor": 0}
    starts = {
        "exactly the first reading, and nothing disturbs the board": at_rest
        | {"uncertainty": none, "process_noise": none},
        "at the first reading, as surely as that reading": at_rest
        | {"uncertainty": {"heater": NOISE, "sensor": NOISE}},
        "at the first reading, with the default uncertainty": at_rest,
        "undeclared": {},
    }
    for name, start in starts.items():
        problem.estimator(**start)
        logs = (read_logs(problem.build().schema, [path], dialect) for path in paths)
        study = offline.fit(problem, *logs)
        print(f"\nThe start is {name}.\n{report(study)}")
        for path in paths:
            print(f"{path.name}: {simulated_error(study.theta, path):.3f} °C RMS")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
