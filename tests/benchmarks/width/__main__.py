"""Every feature through every interface, on a small input and on one ten times as large.

    python -m tests.benchmarks.width [local] [served] [commands]

It prints the tables of docs/speed.md. A gap is a time over its floor, measured in the same run.
"""

from tests.benchmarks.lab import run_parts
from tests.benchmarks.width.calls import local, served
from tests.benchmarks.width.commands import commands

run_parts(__doc__, {"local": local, "served": served, "commands": commands})
