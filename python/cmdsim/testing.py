"""Generated scenarios for property tests. It needs Hypothesis: `pip install 'cmdsim[testing]'`."""

from dataclasses import dataclass

from hypothesis import strategies

from cmdsim import _native
from cmdsim._loaded import LoadedScenario

__all__ = ["scenarios"]


@dataclass(frozen=True)
class _Mix:
    timed_loops: int | None
    steps: int
    queues: tuple[int, int]
    failures: bool
    draws: bool
    callbacks: bool
    sharing: bool
    contention: bool
    several_gpus: bool
    buffers: bool
    random_device: bool


@strategies.composite
def _scenarios(draw: strategies.DrawFn, mix: _Mix) -> LoadedScenario:
    case = _native.Case(draw(strategies.integers(0, 2**32 - 1)), mix)
    # A part goes only if its byte is 0, so nearly all are kept at first, and shrinking takes them away.
    choices = draw(strategies.binary(min_size=len(case), max_size=len(case)))
    text, settings = case.keeping([byte > 0 for byte in choices])
    return LoadedScenario(_native.Input.of_text(text), None, {"set": dict(settings)} if settings else {})


def scenarios(
    *,
    timed_loops: int | None = None,
    steps: int = 24,
    queues: tuple[int, int] = (1, 4),
    failures: bool = True,
    draws: bool = True,
    callbacks: bool = True,
    sharing: bool = True,
    contention: bool = True,
    several_gpus: bool = True,
    buffers: bool = False,
    random_device: bool = True,
) -> strategies.SearchStrategy[LoadedScenario]:
    """A strategy for scenarios with their devices. Some deadlock. One that fails shrinks, and prints as code.

    `timed_loops` asks for exactly so many, named `loop0` and so on, each with a period, a deadline and a kernel.
    The main thread has at most `steps`, and `queues` gives the fewest and the most before shrinking. The switches
    allow failing commands, drawn times, callbacks, contexts and partitions and preemption, kernels with a load,
    collectives, buffers that can race, and random changes to the device.

    >>> from hypothesis import given
    >>> @given(cmdsim.testing.scenarios())
    ... def test_shortest_first(scenario):
    ...     cmdsim.verify(cmdsim.run(scenario, policy=lambda command: command.duration_ns))
    """
    features = (failures, draws, callbacks, sharing, contention, several_gpus, buffers, random_device)
    return _scenarios(_Mix(timed_loops, steps, queues, *features))
