"""A simulated plant for the example problem, ten steps a second: python plant.py HOST:PORT"""

import os
import socket
import sys
import time

from mpcloop.examples.linear import Plant
from mpcloop_client import connect

simulated, cost = Plant(seed=os.getpid() + int(time.time())), None
with (
    connect(sys.argv[1], token=os.environ["MPCLOOP_PLANT_TOKEN"]) as client,
    client.plant("linear", id=f"demo-{socket.gethostname()}") as plant,
):
    while True:
        cost = simulated.step(plant.step(simulated.state, cost=cost).action)
        time.sleep(0.1)
