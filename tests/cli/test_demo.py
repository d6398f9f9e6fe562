import re

from tests.servers import MPCLOOP


def test_the_demo_shows_the_cost_falling(spawn):
    demo = spawn(*MPCLOOP, "demo", env={"MPCLOOP_PLANT_TOKEN": "the user's own"})
    assert demo.process.wait(500) == 0
    before, after = map(float, re.findall(r"learning: +([\d.]+)", demo.output))
    assert before > 0.5 and after < 0.1
