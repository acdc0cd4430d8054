"""Every result is the command's, byte for byte, and has a typed attribute for each of its values."""

import pathlib
import shlex

import pandas
import polars
import pytest

import cmdsim
from cmdsim._table import Record

pytestmark = pytest.mark.filterwarnings("ignore::cmdsim.SimulationWarning")

SERIAL, PREFETCH = (f"data/pytorch/mlp-{name}.json.gz" for name in ("serial", "prefetch"))
TRAINING = "data/pytorch/resnet18-train-item.json.gz"
PARALLEL = "scenarios/gpus/data-parallel.ron"
PICTURES = ["svg", "png", "pdf", "html"]

CASES = {
    "run scenarios/blur.ron --device h200 --set channels=2 --seed 3": (
        lambda: cmdsim.run("scenarios/blur.ron", device="h200", set={"channels": 2}, seed=3),
        [*PICTURES, "csv", "json", "dot"],
    ),
    "run scenarios/real-time.ron --set policy=edf --until 25ms --warm-up 1ms": (
        lambda: cmdsim.run("scenarios/real-time.ron", policy="edf", until="25ms", warm_up="1ms"),
        ["csv"],
    ),
    "run scenarios/parboil.ron": (lambda: cmdsim.run("scenarios/parboil.ron"), []),
    "run scenarios/time-slices.ron": (lambda: cmdsim.run("scenarios/time-slices.ron"), ["csv"]),
    "run scenarios/studies/task-sets.ron": (lambda: cmdsim.run("scenarios/studies/task-sets.ron"), []),
    f"run {SERIAL} --overlap HtoD --scale nvjet=0.5 --each": (
        lambda: cmdsim.run(SERIAL, overlap="HtoD", scale={"nvjet": 0.5}, each=True),
        ["svg", "html", "csv"],
    ),
    f"run {PARALLEL} --param buckets=2 --scale backward=0.5 --ranks 1..2": (
        lambda: cmdsim.run(PARALLEL, params={"buckets": 2}, scale={"backward": 0.5}, ranks=range(1, 3)),
        ["csv"],
    ),
    f"explain {TRAINING} --drop-syncs": (lambda: cmdsim.explain(TRAINING, drop_syncs=True), ["svg"]),
    f"explain {PARALLEL}": (lambda: cmdsim.explain(PARALLEL), ["html"]),
    "explain scenarios/contention.ron": (lambda: cmdsim.explain("scenarios/contention.ron"), []),
    f"explain {SERIAL} --by operator": (lambda: cmdsim.explain(SERIAL, by="operator"), ["csv"]),
    "explain scenarios/blur.ron --command blur": (
        lambda: cmdsim.explain("scenarios/blur.ron", command="blur"),
        ["html"],
    ),
    f"diff {SERIAL} {PREFETCH} --scale-host 2 --by kernel": (
        lambda: cmdsim.diff(SERIAL, PREFETCH, scale_host=2, by="kernel"),
        PICTURES,
    ),
    f"compare {SERIAL} {SERIAL} --scale HtoD=2": (
        lambda: cmdsim.compare(SERIAL, SERIAL, scale={"HtoD": 2}),
        ["html"],
    ),
    "compare data/h100/dag-1.ron.gz data/h100/dag-1.csv.gz": (
        lambda: cmdsim.compare("data/h100/dag-1.ron.gz", "data/h100/dag-1.csv.gz"),
        ["svg"],
    ),
    "compare data/h100 --except micro": (lambda: cmdsim.accuracy("data/h100", except_="micro"), ["svg"]),
}


def assert_is_typed(record):
    untyped = record.to_dict().keys() - record._fields.keys() - {"commands"}
    assert not untyped, f"{type(record).__name__} lacks {untyped}"
    for name in record._fields:
        value = record[name]
        if isinstance(value, cmdsim.Table):
            assert len(value.to_pandas()) == len(value)
            for row in value:
                assert_is_typed(row)
        elif isinstance(value, Record):
            assert_is_typed(value)
        elif isinstance(value, str | int | float):
            assert isinstance(
                float(value) if record._fields[name] in (float, float | None) else value, record._fields[name]
            )


def assert_same_files(result, formats, **style):
    for format in formats:
        result.save(f"ours.{format}", **style)
        assert pathlib.Path(f"ours.{format}").read_bytes() == pathlib.Path(f"theirs.{format}").read_bytes()


@pytest.mark.parametrize("line", CASES)
def test_text_json_and_files(line, command):
    make, formats = CASES[line]
    result, words = make(), shlex.split(line)
    assert f"{result}\n" == command(*words, *(f"-otheirs.{format}" for format in formats)).stdout
    assert f"{result.to_json()}\n" == command(*words, "--json").stdout
    assert_same_files(result, formats)
    assert_is_typed(result)


def test_a_styled_chart_inline_and_as_a_file(command):
    flags = "--width 3.33in --no-title --color-by queue --from 1ms --to 9ms --lanes queues --font-size 7pt"
    command("run", "scenarios/real-time.ron", *flags.split(), "-otheirs.svg", "-otheirs.pdf")
    style = {"width": "3.33in", "color_by": "queue", "from_": "1ms", "to": "9ms", "font_size": "7pt"}
    chart = cmdsim.run("scenarios/real-time.ron").chart(no_title=True, lanes="queues", **style)
    chart.save("ours.pdf")
    assert chart._repr_svg_() == pathlib.Path("theirs.svg").read_text()
    assert chart.to_pdf() == pathlib.Path("theirs.pdf").read_bytes() == pathlib.Path("ours.pdf").read_bytes()


def test_the_unit_view_needs_no_forethought(command):
    command("run", "scenarios/work-groups.ron", "--view", "units", "-otheirs.svg")
    assert_same_files(cmdsim.run("scenarios/work-groups.ron"), ["svg"], view="units")


def test_check_explore_and_their_witnesses(command):
    file = "scenarios/explore/camera.ron"
    found = cmdsim.explore(file, budget=5000, seed=4)
    words = ["check", "--explore", file, "--budget", "5000", "--seed", "4"]
    assert f"{found}\n" == command(*words, status=1).stdout
    assert f"{found.to_json()}\n" == command(*words, "--json", status=1).stdout
    assert_is_typed(found)
    command(*words, "-o", "theirs", status=1)
    ours = found.save_witnesses("ours")
    assert [path.read_text() for path in ours] == [
        ("theirs" / pathlib.Path(path.name)).read_text() for path in ours
    ]
    hazard = found.exploration.hazards[0]
    assert cmdsim.run(hazard.witness).to_json() == cmdsim.run(ours[0]).to_json()
    assert (cmdsim.run(file, seed=4).deadline_misses, cmdsim.run(hazard.witness).deadline_misses) == (0, 1)

    file = "scenarios/missing-flush.ron"
    assert f"{cmdsim.check(file)}\n" == command("check", file, status=1).stdout


def test_a_sweep(command):
    files = ["scenarios/real-time.ron", "scenarios/jitter.ron"]
    flags = "--vary policy=fifo,edf --vary scale-host=1,0.5 --seeds 3 --metric makespan_ns"
    printed = command("sweep", *files, *flags.split(), "-otheirs.csv", "-otheirs.svg").stdout
    vary = {"policy": ["fifo", "edf"], "scale-host": [1, 0.5]}
    results = cmdsim.sweep(files, vary, seeds=3, metric="makespan_ns")
    assert f"{results}\n" == printed
    assert_same_files(results, ["csv", "svg"])
    assert_same_table(results.points, "theirs.csv")
    assert results.points.to_pandas()["scale-host"].dtype == float


def assert_same_table(table, path):
    ours, theirs = table.to_pandas(), pandas.read_csv(path)
    # Only a spreadsheet needs the apostrophe before what looks like a formula.
    theirs = theirs.replace("^'", "", regex=True)
    assert list(ours.columns) == list(theirs.columns)
    assert len(ours) > 0
    pandas.testing.assert_frame_equal(
        ours.dropna(axis=1, how="all"), theirs.dropna(axis=1, how="all"), check_dtype=False, check_exact=True
    )
    assert polars.DataFrame(table).shape == theirs.shape


@pytest.mark.parametrize("file", [TRAINING, PARALLEL, "scenarios/preemption.ron", "scenarios/failure.ron"])
def test_the_table_of_commands(file, command):
    command("run", file, "-o", "commands.csv", "--events", "events.csv")
    trace = cmdsim.run(file)
    assert_same_table(trace.commands, "commands.csv")
    assert_same_table(trace.events, "events.csv")
    assert list(cmdsim.records.Command._fields) == trace.commands.columns
    assert list(cmdsim.records.StatusChange._fields) == trace.events.columns


def test_the_table_of_passes(command):
    command("run", "scenarios/real-time.ron", "--passes", "passes.csv")
    passes = cmdsim.run("scenarios/real-time.ron").passes
    assert_same_table(passes, "passes.csv")
    assert list(cmdsim.records.Pass._fields) == passes.columns


def test_a_folder_of_ranks_and_an_import(command, folder):
    (folder / "job").mkdir()
    for rank, file in enumerate([SERIAL, PREFETCH]):
        (folder / f"job/rank{rank}.json.gz").write_bytes(pathlib.Path(file).read_bytes())
    trace = cmdsim.run(pathlib.Path("job"))
    assert (trace.gpus, f"{trace}\n") == (2, command("run", "job").stdout)
    assert str(cmdsim.load(SERIAL)) == command("import", SERIAL).stdout


def test_an_error(command, folder):
    (folder / "bad.ron").write_text(
        'Scenario(host: [\n    Kernel(time: "1ms", queue: "nope"),\n    Kernal(),\n])'
    )
    with pytest.raises(cmdsim.InputError) as caught:
        cmdsim.run("bad.ron")
    assert f"error: {caught.value}\n" == command("run", "bad.ron", status=2).stderr
    assert [(own.file, own.line) for own in caught.value.diagnostics] == [("bad.ron", 2), ("bad.ron", 3)]
