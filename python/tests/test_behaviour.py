"""Errors, warnings, threads and signals."""

import doctest
import importlib
import os
import pathlib
import pickle
import pkgutil
import re
import signal
import subprocess
import sys

import pytest
from conftest import COMMAND, ROOT

import cmdsim

SERIAL = cmdsim.sample("mlp-serial.json.gz")
# Ten million runs of 20,000 kernels would take hours.
ENDLESS = 'Scenario(host: [Repeat(times: 20000, steps: [Kernel(time: "uniform(1us, 2us)")])])'


@pytest.mark.parametrize(
    ("use", "kind", "message"),
    [
        (lambda: cmdsim.run("nope.ron"), cmdsim.FileError, "there is no such file"),
        (lambda: cmdsim.run(SERIAL, devcie="h100"), TypeError, "did you mean 'device'"),
        (lambda: cmdsim.run(SERIAL, scale=0.5), TypeError, "must be a dict"),
        (lambda: cmdsim.run(SERIAL, scale={"nope": 0.5}), cmdsim.InputError, "nope"),
        (lambda: cmdsim.run(SERIAL, graph=True), TypeError, "a pattern"),
        (lambda: cmdsim.run(SERIAL, pin="no"), TypeError, "True or False"),
        (lambda: cmdsim.run(SERIAL, flags=None), TypeError, "suggestions have none"),
        (lambda: cmdsim.run(SERIAL, until=5), cmdsim.InputError, "--until.*unit"),
        (lambda: cmdsim.run(SERIAL, policy=3), TypeError, "a key function"),
        (lambda: cmdsim.run(ENDLESS), cmdsim.InputError, "cmdsim.parse"),
        (lambda: cmdsim.run(SERIAL).save("out.txt"), cmdsim.InputError, "end it in .svg"),
        (lambda: cmdsim.run(SERIAL).command("nope"), KeyError, "no command 'nope'"),
        (lambda: cmdsim.diff(SERIAL, SERIAL).chart(to="1ms"), TypeError, "no option 'to' here"),
        (lambda: cmdsim.sweep(SERIAL, {"scale-host": range(10**12)}), cmdsim.LimitError, "over the limit"),
        (lambda: cmdsim.sweep(SERIAL, {"policy": "edf"}), TypeError, "a list or a range"),
        (lambda: bool(cmdsim.check(SERIAL)), TypeError, "faults"),
    ],
)
def test_a_mistake_is_an_exception_with_advice(use, kind, message):
    with pytest.raises(kind, match=message):
        use()


def test_an_error_can_go_to_another_process():
    with pytest.raises(cmdsim.Error) as caught:
        cmdsim.parse("Scenario(hots: [])")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.diagnostics) == (str(caught.value), caught.value.diagnostics)


def test_the_input_is_never_overwritten(folder):
    (folder / "trace.json").write_bytes(SERIAL.read_bytes())
    with pytest.raises(cmdsim.InputError, match="is the input"):
        cmdsim.run("trace.json").save("trace.json")


def test_warnings_point_to_the_caller():
    with pytest.warns(cmdsim.SimulationWarning, match="keep their recorded times") as caught:
        cmdsim.run(SERIAL, device="h100")
    assert caught[0].filename == __file__
    with pytest.warns(cmdsim.DeadlockWarning):
        trace = cmdsim.run("scenarios/missing-flush.ron")
    assert (trace.status, "add Flush" in repr(trace)) == ("deadlock", True)


def test_options_add_up_and_a_trace_keeps_them():
    halved = cmdsim.load(SERIAL, scale={"HtoD": 0.5})
    both = cmdsim.run(halved, scale={"nvjet": 0.5})
    assert both.to_json() == cmdsim.run(SERIAL, flags="--scale HtoD=0.5 --scale 'nvjet=0.5'").to_json()
    assert cmdsim.explain(both).makespan_ns == both.makespan_ns
    best = cmdsim.run(both, each=True)
    assert both.makespan_ns < best.makespan_ns == cmdsim.explain(best).makespan_ns


@pytest.mark.parametrize(
    ("earlier", "later", "makespan_ms"),
    [
        ({"params": {"n": 2}, "flags": "--param n=3"}, {"params": {"n": 4}}, 4),
        ({"params": {"n": 2}, "seed": 1}, {"flags": "--seed 2 --param n=5"}, 5),
        ({"scale": {"k": 2}}, {"scale": {"k": 3}}, 6),
        ({"scale": {"k": 2}}, {"flags": "--scale k=3 --scale k=2"}, 12),
    ],
)
def test_flags_are_keywords(earlier, later, makespan_ms):
    scenario = cmdsim.Scenario()
    scenario.kernel(scenario.param("n", 1) * "1ms", label="k")
    assert cmdsim.run(cmdsim.run(scenario, **earlier), **later).makespan_ns == makespan_ms * 1e6
    assert cmdsim.diff(scenario, scenario, flags="--param n=3").change_ns == 0


def test_a_later_policy_or_range_replaces_the_earlier():
    tasks = "scenarios/real-time.ron"
    assert cmdsim.run(cmdsim.load(tasks, policy="edf"), flags="--set policy=fifo").deadline_misses == 3
    assert cmdsim.run(cmdsim.load(tasks, set={"policy": "fifo"}), policy="edf").deadline_misses == 0
    with pytest.raises(cmdsim.InputError, match="nope"):
        cmdsim.run(cmdsim.load(SERIAL), flags="--range nope")
    with pytest.raises(cmdsim.InputError, match="on other ranks"):
        cmdsim.run(
            cmdsim.load("scenarios/gpus/data-parallel.ron", scale_host=2), scale={"forward": 2}, ranks=1
        )


def test_a_trace_keeps_its_device_though_the_file_changes(folder):
    scenario, traces = cmdsim.parse('Scenario(host: [Write(size: "10MB")])'), []
    for rate in ("10GB/s", "20GB/s"):
        (folder / "gpu.ron").write_text(f'Device(link: (write: "{rate}"))')
        traces.append(cmdsim.run(scenario, device="gpu.ron"))
    assert cmdsim.diff(*traces).change_ns == -500_000
    with pytest.raises(cmdsim.InputError, match="a device file has changed"):
        cmdsim.run(traces[0], seed=2)


def test_a_sweep_says_that_it_shares_its_seeds():
    scenarios = {seed: cmdsim.load("scenarios/jitter.ron", seed=seed) for seed in (1, 7)}
    with pytest.warns(cmdsim.SimulationWarning, match="different seeds"):
        assert cmdsim.sweep(scenarios).points["seed"] == [1, 1]


def test_a_sweep_tells_its_progress():
    heard = []
    cmdsim.sweep("scenarios/jitter.ron", seeds=50, progress=lambda *news: heard.append(news))
    assert heard[-1] == (50, 50)


# The timer's thread can send its signal only if the work has let go of Python's lock.
INTERRUPTED = """
import cmdsim, os, signal, threading, time
scenario = cmdsim.load("slow.ron")
def forever(command):
    while True:
        pass
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except KeyboardInterrupt:
    # The work is over, and not only left behind, once a whole second has cost next to nothing.
    for _ in range(20):
        before = time.process_time()
        time.sleep(1)
        if time.process_time() - before < 0.2:
            print(cmdsim.run("scenarios/blur.ron").status)
            break
"""
# Kernels that contend, of which each takes milliseconds to simulate.
SLOW = """Scenario(device: "h100", queues: [(name: "q", count: 8)], host: [Repeat(times: 1000000, steps: [
    Kernel(queue: "q{i % 8}", time: "uniform(1ms, 2ms)", groups: 5000, group_size: 64,
           load: (compute: 0.9, memory: 0.9)),
])])"""


@pytest.mark.parametrize(
    "call",
    [
        "cmdsim.run(scenario)",
        "cmdsim.run(scenario, policy=forever)",
        "cmdsim.run('scenarios/blur.ron', policy=forever)",
        "cmdsim.sweep('scenarios/blur.ron', {'policy': [forever]})",
        "cmdsim.explore(scenario)",
        "cmdsim.sweep(scenario, seeds=100)",
    ],
)
def test_other_threads_go_on_and_ctrl_c_ends_the_work(call, folder):
    (folder / "slow.ron").write_text(SLOW)
    script = INTERRUPTED.format(call=call)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("finished\n", "")


def test_ctrl_c_ends_the_command():
    arguments = [COMMAND, "sweep", "/dev/stdin", "--seeds", "1000000", "-o", "out.csv"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE) as process:
        process.stdin.write(ENDLESS.encode())
        process.stdin.close()
        while not os.path.exists("out.csv.partial"):
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == -signal.SIGINT


def test_a_forked_child_can_sweep_too():
    script = """if True:
        import cmdsim, multiprocessing
        def points(seeds):
            return len(cmdsim.sweep("scenarios/jitter.ron", seeds=seeds).points)
        points(4)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(points, [2, 3]))
    """
    assert subprocess.check_output([sys.executable, "-c", script], timeout=120) == b"[2, 3]\n"


def test_slurm_jobs_start_the_installed_command(command, folder, monkeypatch):
    sbatch = folder / "bin/sbatch"
    sbatch.parent.mkdir()
    # It runs the job at once, as the only one of its array.
    sbatch.write_text(
        '#!/bin/sh\nfor last; do :; done\nSLURM_ARRAY_TASK_ID=0 sh -c "${last#--wrap=}" >&2 && echo 7\n'
    )
    sbatch.chmod(0o755)
    monkeypatch.setenv("PATH", f"{sbatch.parent}:{os.environ['PATH']}")
    words = ["sweep", "scenarios/jitter.ron", "--seeds", "3"]
    command(*words, "-o", "far.csv", "--slurm", "1", "--sbatch=--array=0")
    command(*words, "-o", "near.csv")
    assert pathlib.Path("far.csv").read_text() == pathlib.Path("near.csv").read_text()


def test_the_examples_in_docstrings():
    names = ["cmdsim", *(own.name for own in pkgutil.iter_modules(cmdsim.__path__, "cmdsim."))]
    modules = [importlib.import_module(name) for name in names]
    results = [doctest.testmod(module, extraglobs={"cmdsim": cmdsim}) for module in modules]
    assert sum(own.failed for own in results) == 0 < sum(own.attempted for own in results)


@pytest.mark.filterwarnings("ignore::cmdsim.SimulationWarning")
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_in_the_manual(page):
    blocks, scope = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL), {}
    assert blocks
    exec("".join(blocks), scope)
    for name in list(scope):
        if name.startswith("test_"):
            scope[name]()


def test_sweeps_are_equal_only_if_their_runs_are():
    def sweep(time):
        text = f'Scenario(params: {{"n": 1}}, host: [Kernel(time: "{{n * {time}}}")])'
        return cmdsim.sweep(cmdsim.parse(text), {"n": [1, 2]})

    assert sweep("1us") == sweep("1us")
    assert sweep("1us") != sweep("2us")


def test_a_wait_for_nothing_is_no_step():
    scenario = cmdsim.Scenario()
    scenario.wait(None)
    scenario.wait([None, scenario.kernel("1us")])
    scenario.work("2us")
    assert cmdsim.run(scenario).makespan_ns == 3000


def test_ranks_confine_the_what_ifs_that_a_sweep_of_a_file_varies(tmp_path):
    path = tmp_path / "two.ron"
    path.write_text("""Scenario(gpus: 2, queues: [(name: "q", count: 2, gpu: "{i}")], host: [
        Kernel(label: "k", queue: "q0", time: "1us"), Kernel(label: "k", queue: "q1", time: "2us"),
    ])""")
    results = cmdsim.sweep(path, {"scale:k": [1, 3]}, ranks=[0])
    assert results.points["makespan_ns"] == [2000, 3000]
