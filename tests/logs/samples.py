"""A small heated room, and its log as a clean file."""

from datetime import datetime, timedelta

import numpy as np

from mpcloop import Problem

problem = Problem("room", horizon=4, dt=0.25)
room, heat = problem.state("room"), problem.action("heat", bounds=(0, 3000))
outdoor = problem.forecast("outdoor")
problem.step(room=room + 0.001 * heat - problem.learnable("leak", 0.1) * (room - outdoor))
problem.cost(error=(room - 21) ** 2)
SCHEMA = problem.build().schema

START = datetime(2024, 3, 13, 22)
SECONDS = 1710367200.0
HEADER = ["time", "room", "heat", "outdoor", "cost"]


def rows(count=12, start=START):
    values = np.random.default_rng(0).uniform([15, 0, -9, 0], [25, 3000, 9, 5], (count, 4)).round(2)
    return [[start + timedelta(minutes=15 * i), *row] for i, row in enumerate(values.tolist())]


def text(table=None, header=HEADER, separator=",", time=str, number=str):
    lines = [[time(row[0]), *map(number, row[1:])] for row in table or rows()]
    return "".join(separator.join(line) + "\n" for line in [header, *lines])
