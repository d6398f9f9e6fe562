import numpy as np

from mpcloop.store import End
from tests.store.samples import steps


def episode(schema, number, length, plant="p", end=End.TRUNCATED):
    run = steps(schema, length + 1, 1000 * number, plant)
    run.records["episode"], run.records["step"] = number, np.arange(length + 1)
    run.records["end"][-1] = end
    return run
