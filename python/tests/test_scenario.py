"""Scenarios that are built in Python, against times that were worked out by hand."""

import inspect
import math
from fractions import Fraction

import pytest

import cmdsim

US, MS = 1_000, 1_000_000


def test_events_order_queues():
    scenario = cmdsim.Scenario()
    copy, compute = scenario.queue("copy"), scenario.queue("compute")
    upload = copy.write(time="2ms")
    blur = compute.kernel("3ms", after=upload, name="blur")
    copy.read(time="1ms", after=[blur, None])
    scenario.finish()
    scenario.work("500us")
    trace = cmdsim.run(scenario)
    assert trace.commands["started_ns"] == [0, 2 * MS, 5 * MS]
    assert (trace.makespan_ns, trace.command("blur").finished_ns) == (6500 * US, 5 * MS)


def test_loops_parameters_and_arithmetic():
    scenario = cmdsim.Scenario()
    queues = scenario.queues("q", scenario.param("depth", 2))
    with scenario.repeat(2) as i, scenario.repeat(3) as j:
        queues[(3 * i + j) % 2].kernel((10 * i + j + 1) * "1us", writes=f"buffer{j // 2}")
    commands = cmdsim.run(scenario).commands
    assert commands["running_ns"] == [time * US for time in (1, 2, 3, 11, 12, 13)]
    assert commands["queue"] == ["q0", "q1"] * 3
    with pytest.raises(cmdsim.InputError, match="q1"):
        cmdsim.run(scenario, params={"depth": 1})


@pytest.mark.parametrize(
    "formula",
    [
        lambda n: 20 - (n - 3) * 2,
        lambda n: 100 // (n + 1) % 4,
        lambda n: -n * -2 + 30 % n,
        lambda n: math.ceil(50 / n) - math.floor(n / 2),
        lambda n: 2 - -(n - 1),
        lambda n: n * 2 / Fraction(2, 3),
    ],
)
def test_arithmetic_is_pythons(formula):
    scenario = cmdsim.Scenario()
    scenario.kernel(f"{formula(scenario.param('n', 7))}us")
    assert cmdsim.run(scenario).makespan_ns == formula(7) * US


def test_an_index_has_no_value_in_python():
    scenario = cmdsim.Scenario()
    with scenario.repeat(2) as i:
        for use in (lambda: i == 0, lambda: bool(i), lambda: [1, 2][i], lambda: max(i, 1), lambda: range(i)):
            with pytest.raises(TypeError, match="only as the scenario runs"):
                use()


def test_a_thread_waits_for_a_pass_of_another():
    scenario = cmdsim.Scenario()
    first, second = scenario.queue("first"), scenario.queue("second")
    with scenario.repeat(3, every="10ms"):
        made = first.kernel("1ms")
    with scenario.thread("consumer"), scenario.repeat(3) as i:
        second.read(time="2ms", after=made.of_pass(i))
    reads = [own.started_ns for own in cmdsim.run(scenario).commands if own.thread == "consumer"]
    assert reads == [1 * MS, 11 * MS, 21 * MS]


def test_gpus_meet_in_a_collective():
    scenario = cmdsim.Scenario(gpus=3)
    queues, everyone = scenario.queues("q", 3, gpu="{i}"), scenario.communicator("all", range(3))
    with scenario.threads("rank", 3, gpu="{t}") as rank:
        queues[rank].kernel((rank + 1) * "1ms")
        queues[rank].all_reduce(time="1ms", communicator=everyone)
    assert cmdsim.run(scenario).ranks["peer_wait_ns"] == [2 * MS, 1 * MS, 0]


def test_contexts_take_turns():
    scenario = cmdsim.Scenario()
    for name in "ab":
        scenario.queue(name, context=scenario.context(name, timeslice="1ms")).kernel("2ms")
    trace = cmdsim.run(scenario, set={"context_switch": "0us"})
    assert trace.commands["finished_ns"] == [3 * MS, 4 * MS]


def test_user_events_callbacks_graphs_and_faults():
    scenario = cmdsim.Scenario()
    first, second = scenario.queue("first"), scenario.queue("second")
    gate = scenario.user_event()
    with scenario.callback(first.kernel("1ms")):
        scenario.signal(gate)
    graph = second.graph_launch(after=gate)
    graph.kernel("2ms", name="late", after=graph.kernel("3ms"))
    scenario.fault(first.kernel("1ms", name="last", after=graph), error=-5)
    trace = cmdsim.run(scenario)
    assert (trace.command("late").started_ns, trace.makespan_ns, trace.command("last").error) == (
        4 * MS,
        7 * MS,
        -5,
    )


def test_every_other_step_runs():
    scenario = cmdsim.Scenario("all", gpus=2, seed=1, flush="Window(64)")
    near = scenario.queue("near", partition=scenario.partition("half", "0..7"), preemption="Instant")
    far = scenario.queue("far", gpu=1, order="OutOfOrder", priority=-1)
    with scenario.range("setup", kind="Module"):
        near.timer("Copy")
        for transfer in (near.write, near.read, near.copy, near.fill, near.map, near.unmap):
            transfer("1kB")
    near.task(
        [
            {"time": "1us", "share": 0.25},
            {"time": scenario.draw("t", "uniform(1us, 2us)").at(1), "share": 0.25},
        ]
    )
    near.kernel(groups=4, group_size=64, group_time="1us", load=(0.5, 0.25))
    near.host_function("1us")
    for queue in (near, far):
        for collective in (queue.all_gather, queue.reduce_scatter, queue.all_to_all, queue.broadcast):
            queue.barrier(after=collective("1MB"))
    near.send("1kB", to=1)
    received = far.receive("1kB", from_=0)
    with scenario.task_graph():
        far.copy("1kB", to=0, after="first")
        far.marker(name="first")
    scenario.flush()
    scenario.poll(received, "1us")
    scenario.wait([received], timeout="1s")
    trace = cmdsim.run(scenario)
    assert trace.status == "finished"
    assert len(set(trace.commands["kind"])) == 17


def test_text_stays_text():
    label = '=1+1 "a" \\ <b>$x$</b> \n\x1b é 🙂'
    scenario = cmdsim.Scenario(label)
    scenario.kernel("1ms", label=label)
    trace = cmdsim.run(cmdsim.parse(str(scenario)))
    assert (trace.name, trace.commands[0].label, trace.commands.to_pandas().label[0]) == (label,) * 3
    assert "<b>" not in trace.commands._repr_html_() + trace._repr_html_()
    assert "\x1b" not in repr(trace.commands) + repr(trace)
    assert (
        cmdsim.run(eval(repr(cmdsim.load(scenario, seed=3)))).to_json()
        == cmdsim.run(scenario, seed=3).to_json()
    )


def test_an_error_points_to_the_line_of_python():
    scenario = cmdsim.Scenario()
    with scenario.repeat(2):
        scenario.kernel("1ms")
        scenario.kernel(250)
        line = inspect.currentframe().f_lineno - 1
    with pytest.raises(cmdsim.InputError, match="unit") as caught:
        cmdsim.run(scenario)
    assert caught.value.__notes__ == [f"Line 5 of the scenario was made at {__file__}:{line}"]


def test_an_event_of_another_scenario_is_refused():
    with pytest.raises(ValueError, match="another scenario"):
        cmdsim.Scenario().kernel("1ms", after=cmdsim.Scenario().kernel("1ms"))


def test_text_is_one_operand():
    scenario = cmdsim.Scenario()
    n = scenario.param("n", 2)
    scenario.kernel(n * "1ms + 2ms")
    scenario.kernel(n * f"{n + 3}ms")
    assert cmdsim.run(scenario).commands["running_ns"] == [6 * MS, 10 * MS]


def test_a_step_waits_for_its_own_pass_before():
    scenario = cmdsim.Scenario()
    queues = scenario.queues("q", 3)
    with scenario.repeat(3) as i:
        queues[i].kernel("1ms", share=0.25, name="step", after="step")
    scenario.wait([])
    assert cmdsim.run(scenario).makespan_ns == 3 * MS


def test_a_wait_changes_no_draw():
    def drawn(waits):
        scenario = cmdsim.Scenario()
        upload = scenario.write("1MB")
        kernel = scenario.kernel(scenario.param("t", "uniform(1ms, 9ms)"), after=upload if waits else None)
        scenario.wait([kernel] * waits)
        return cmdsim.run(scenario).makespan_ns

    assert drawn(0) == drawn(1)


def loop_around_a_graph(scenario):
    graph = scenario.graph_launch()
    with scenario.repeat(5):
        graph.kernel("1ms")


def index_of_an_earlier_loop(scenario):
    with scenario.repeat(3) as first:
        scenario.kernel("1ms")
    with scenario.repeat(2):
        scenario.kernel(first * "1ms")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (loop_around_a_graph, "a graph holds no loop"),
        (index_of_an_earlier_loop, "in {i"),
        (lambda scenario: scenario.repeat(5), "never opened"),
        (lambda scenario: list(scenario.repeat(5)), "not a Python loop"),
        (lambda scenario: scenario.kernel("1ms", load={"compute": 0.1, "mem": 0.9}), "mem"),
        (lambda scenario: scenario.kernel("1ms", label=f"layer{scenario.param('n', 1) + 1}"), "cannot use"),
        (lambda scenario: scenario.kernel("1ms").of_pass(-1), "count from 0"),
    ],
)
def test_what_would_not_mean_what_it_says_is_refused(mistake, message):
    scenario = cmdsim.Scenario()
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        mistake(scenario)
        cmdsim.run(scenario)
