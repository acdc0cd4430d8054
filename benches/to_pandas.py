"""What the Python package costs: `python benches/to_pandas.py`, with a release build of it installed."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas

import cmdsim

COMMANDS = 1_000_000
ROUNDS = 5


def best(work: Callable[[], float]) -> float:
    return min(work() for _ in range(ROUNDS))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    scenario = cmdsim.Scenario(device="h100")
    queues = scenario.queues("q", 8)
    with scenario.repeat(COMMANDS // 2) as i:
        upload = queues[i % 8].write("10kB", name="upload")
        queues[(i + 1) % 8].kernel("5us", name="blur", label="gaussian_blur", after=upload)

    def to_pandas() -> float:
        trace = cmdsim.run(scenario)
        return seconds(lambda: trace.commands.to_pandas())

    with tempfile.TemporaryDirectory() as folder:
        file, table = Path(folder, "pipeline.ron"), Path(folder, "commands.csv")
        file.write_text(str(scenario))
        trace, command = cmdsim.run(scenario), [sys.executable, "-m", "cmdsim", "run", str(file)]
        figures = {
            "run and summarise, by the command": best(
                lambda: seconds(lambda: subprocess.check_output(command))
            ),
            "run and summarise, in Python": best(lambda: seconds(lambda: str(cmdsim.run(scenario)))),
            "the same under a key function": seconds(
                lambda: str(cmdsim.run(scenario, policy=lambda own: own.id))
            ),
            "commands to pandas, by CSV": seconds(lambda: trace.save(table))
            + seconds(lambda: pandas.read_csv(table)),
            "commands to pandas, by Arrow": best(to_pandas),
        }
    for name, time_s in figures.items():
        print(f"{name:36} {time_s:6.2f} s for {COMMANDS:,} commands")


if __name__ == "__main__":
    main()
