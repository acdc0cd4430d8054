"""The pipeline workload on SimPy, a process for each queue. Prints its seconds and its makespan."""

import sys
import time
from collections.abc import Generator

import simpy

QUEUES, LOOK_BACK, ENQUEUE = 8, 11, 1000


def main(commands: int) -> None:
    start = time.perf_counter()
    env = simpy.Environment()
    copy, kernels = simpy.Resource(env, 1), simpy.Resource(env, 4)
    done = [env.event() for _ in range(commands)]
    stamps: list[tuple[float, ...]] = [()] * commands

    def queue(first: int) -> Generator[simpy.Event, None, None]:
        for i in range(first, commands, QUEUES):
            enqueued = (i + 1) * ENQUEUE
            if enqueued > env.now:
                yield env.timeout(enqueued - env.now)
            if i >= LOOK_BACK:
                yield done[i - LOOK_BACK]
            is_copy, ready = (i + i // QUEUES) % 4 == 0, env.now
            with (copy if is_copy else kernels).request() as engine:
                yield engine
                started = env.now
                yield env.timeout(1000 + i * 104729 % 4001 if is_copy else 3000 + i * 7919 % 6007)
            stamps[i] = (enqueued, ready, started, env.now)
            done[i].succeed()

    for first in range(QUEUES):
        env.process(queue(first))
    env.run()
    print(time.perf_counter() - start, env.now)


main(int(sys.argv[1]))
