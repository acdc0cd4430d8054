"""Policies, `verify` and the strategy."""

import heapq
import random

import pytest
from hypothesis import HealthCheck, Phase, find, given, settings

import cmdsim
from cmdsim.testing import scenarios

MS = 1_000_000
# The same cases every time, however slow the build.
FIXED = settings(deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))


def three_kernels():
    scenario = cmdsim.Scenario()
    for name, time in [("a", "3ms"), ("b", "1ms"), ("c", "2ms")]:
        scenario.queue(name).kernel(time, name=name.upper())
    return scenario


class Heap(cmdsim.Policy):
    def __init__(self, key=lambda command: command.duration_ns):
        self.key, self.ready = key, []

    def push(self, command):
        heapq.heappush(self.ready, (self.key(command), command))

    def peek(self, now_ns):
        return self.ready[0][1]

    def pop(self):
        heapq.heappop(self.ready)


class Slots(Heap):
    """Starts kernels only at whole multiples of 5 ms."""

    def peek(self, now_ns):
        return None if now_ns % (5 * MS) else super().peek(now_ns)

    def wake_at(self, now_ns):
        return (now_ns // (5 * MS) + 1) * 5 * MS


@pytest.mark.parametrize(
    ("policy", "starts"),
    [
        (lambda command: command.duration_ns, [3, 0, 1]),
        (lambda command: (command.name != "C", command.queue), [2, 5, 0]),
        (Heap, [3, 0, 1]),
        (Heap(lambda command: -command.id), [3, 2, 0]),
        (Slots, [10, 0, 5]),
        ("shortest", [3, 0, 1]),
    ],
)
def test_a_policy_decides_the_order(policy, starts):
    assert cmdsim.run(three_kernels(), policy=policy).commands["started_ns"] == [own * MS for own in starts]


def test_a_key_function_preempts():
    scenario = cmdsim.Scenario()
    scenario.queue("long").kernel("5ms")
    scenario.work("1ms")
    scenario.queue("short").kernel("1ms")
    trace = cmdsim.run(scenario, policy=lambda own: own.duration_ns, set={"preemption": "instant"})
    assert trace.commands["finished_ns"] == [6 * MS, 2 * MS]


def test_a_policy_that_preempts_is_told_where_no_kernel_can_be_stopped():
    class Eager(Heap):
        def preempts(self, waiting, running):
            return waiting.duration_ns < running.duration_ns

    for policy in [Eager, Eager()]:
        (warning,) = cmdsim.run(three_kernels(), policy=policy).warnings
        assert warning.startswith("Eager is never asked whether to stop a kernel")
    assert cmdsim.run(three_kernels(), policy=Eager, set={"preemption": "instant"}).warnings == []
    assert cmdsim.run(three_kernels(), policy=Heap).warnings == []


def test_a_sweep_sets_several_policies_against_a_built_in_one():
    def by_deadline(command):
        return command.deadline_ns

    policies = {"fifo": "fifo", "mine": by_deadline, "in turn": Heap(lambda command: 0), "edf": "edf"}
    points = cmdsim.sweep("scenarios/real-time.ron", {"policy": policies}).points
    assert dict(zip(points["policy"], points["deadline_misses"], strict=True)) == {
        "fifo": 3,
        "mine": 0,
        "in turn": 3,
        "edf": 0,
    }


@pytest.mark.parametrize(
    "use",
    [
        cmdsim.run,
        cmdsim.explain,
        cmdsim.explore,
        lambda scenario, policy: cmdsim.sweep(scenario, {"policy": [policy]}, seeds=1000),
    ],
)
def test_an_exception_in_a_policy_comes_out_as_itself(use, capfd):
    mine = LookupError("mine")

    def failing(command):
        raise mine

    with pytest.raises(LookupError) as caught:
        use(three_kernels(), policy=failing)
    assert caught.value is mine
    assert caught.traceback[-1].name == "failing"
    assert capfd.readouterr().err == ""


def test_a_policy_that_breaks_its_contract_is_told_so():
    class NeverPops(Heap):
        def pop(self):
            pass

    class ShowsItsEntry(Heap):
        def peek(self, now_ns):
            return self.ready[0]

    with pytest.raises(ValueError, match=r"NeverPops.peek\(\) returned <Candidate 1 .B. .* does not hold"):
        cmdsim.run(three_kernels(), policy=NeverPops)
    with pytest.raises(TypeError, match="return a command that push"):
        cmdsim.run(three_kernels(), policy=ShowsItsEntry)
    with pytest.raises(TypeError, match="not supported between"):
        cmdsim.run(three_kernels(), policy=lambda command: command.id or None)


def test_verify_refuses_a_run_that_cannot_be_repeated():
    order = iter([1, 2, 3, 3, 2, 1])
    trace = cmdsim.run(three_kernels(), policy=lambda command: next(order))
    with pytest.raises(cmdsim.InputError, match="a second run gave other times"):
        cmdsim.verify(trace)


def test_verify_raises_what_the_checker_finds():
    class Report:
        def violations(self):
            return [("Capacity", "too many")]

    trace = cmdsim.run(three_kernels())
    trace._report = Report()
    with pytest.raises(cmdsim.VerificationError, match="Capacity: too many"):
        cmdsim.verify(trace)


class Fickle(cmdsim.Policy):
    """It shows another command each time that it is asked."""

    def __init__(self):
        self.ready, self.dice = [], random.Random(1)

    def push(self, command):
        self.ready.append(command)

    def peek(self, now_ns):
        self.shown = self.dice.choice(self.ready)
        return self.shown

    def pop(self):
        self.ready.remove(self.shown)


@pytest.mark.filterwarnings("ignore::cmdsim.SimulationWarning")
@FIXED
@given(scenarios())
def test_generated_runs_obey_the_invariants(scenario):
    for policy in (None, Heap, Fickle, lambda command: -command.longest_path_ns):
        cmdsim.verify(cmdsim.run(scenario, policy=policy))


@pytest.mark.filterwarnings("ignore::cmdsim.SimulationWarning")
def test_a_counterexample_shrinks_and_keeps_its_timed_loops():
    def has_a_late_read(scenario):
        return any(own.kind == "Read" and own.started_ns for own in cmdsim.run(scenario).commands)

    small = find(scenarios(timed_loops=1), has_a_late_read, settings=FIXED)
    trace = cmdsim.run(eval(repr(small)))
    assert len(trace.commands) <= 4, repr(small)
    assert trace.loops["name"] == ["loop0"]


def test_a_failure_is_reported_as_code_that_repeats_it():
    @settings(FIXED, phases=[Phase.generate])
    @given(scenarios())
    def fails(scenario):
        raise LookupError

    with pytest.raises(LookupError) as caught:
        fails()
    assert "scenario=cmdsim.parse(" in caught.value.__notes__[0]


def test_a_trace_does_not_pass_for_the_run_of_a_policy_that_has_changed():
    sign = 1
    trace = cmdsim.run(three_kernels(), policy=lambda command: sign * command.duration_ns)
    sign = -1
    for use in (cmdsim.explain, cmdsim.Trace.page, lambda own: cmdsim.run(own, seed=1)):
        with pytest.raises(cmdsim.InputError, match="a second run gave other times"):
            use(trace)


def test_a_function_does_not_hide_the_built_in_policy_of_its_name():
    def shortest(command):
        return -command.duration_ns

    results = cmdsim.sweep(three_kernels(), {"policy": [shortest, "shortest"]})
    assert results.points["policy"] == ["shortest (own)", "shortest"]


def test_a_policy_is_never_woken_early():
    class Late(Heap):
        def peek(self, now_ns):
            return super().peek(now_ns) if now_ns >= MS / 3 else None

        def wake_at(self, now_ns):
            return MS / 3

    assert cmdsim.run(three_kernels(), policy=Late).command("B").started_ns == 333_333.334
