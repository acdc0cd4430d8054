"""Tries each stated limit, and just past it, under caps on memory and time.

    cargo build --release && python3 benches/limits.py [WORD]

It needs Linux, 16 GB of memory and 20 GB of temporary disk. WORD picks cases by name.
"""

import gzip
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

BINARY: Path = Path(__file__).resolve().parent.parent / "target/release/cmdsim"
MEMORY_CAP_BYTES: int = 16 << 30
CPU_CAP_SECONDS: int = 600

# The chunks of a file, for a size that is at the limit or past it by one step.
Contents = Callable[[int], Iterator[bytes]]


def scenario(fields: Callable[[int], str]) -> Contents:
    return lambda past: iter([f"Scenario({fields(past)})".encode()])


def loop(times: int, step: str) -> str:
    return f"host: [Repeat(times: {times}, steps: [{step}])]"


def flat_file(past: int) -> Iterator[bytes]:
    line = b'Kernel(label: "one of very many", time: "250us", share: 0.25), \n'
    yield b"Scenario(host: [\n"
    yield from [line * (1 << 14)] * (1023 + past)
    yield b"])"


def trace(past: int) -> Iterator[bytes]:
    """One kernel among Python's frames, which are most of a large trace."""
    frame = b'{"ph":"X","cat":"python_function","name":"%s","ts":1,"dur":1},\n'
    frame %= b"f" * (258 - len(frame))
    yield gzip.compress(b'{"traceEvents":[')
    yield from [gzip.compress(frame * (1 << 16))] * (1023 + 2 * past)
    yield gzip.compress(b'{"ph":"X","cat":"kernel","name":"k","ts":5,"dur":1,"tid":7}]}')


def long_value(past: int) -> Iterator[bytes]:
    yield gzip.compress(b'{"notes":"')
    yield from [gzip.compress(b"x" * (1 << 20))] * (255 + 2 * past)
    yield gzip.compress(b'","traceEvents":[{"ph":"X","cat":"kernel","name":"k","ts":5,"dur":1,"tid":7}]}')


def threads(count: int) -> str:
    each = (f'(name: "t{n}", steps: [Kernel(time: "1us"), Finish()])' for n in range(count))
    return f"threads: [{','.join(each)}]"


def tenants(noun: str, count: int, fields: str, duration: str = "5ms") -> str:
    """So many contexts or partitions, each with a queue and a kernel."""
    queues = f'queues: [(name: "q", count: {count}, {noun}: "t{{i}}")]'
    kernels = loop(count, f'Kernel(queue: "q{{i}}", time: "{duration}")')
    return f'{noun}s: [(name: "t", count: {count}{fields})], {queues}, {kernels}'


def ranks(count: int) -> str:
    reduce = loop(count, 'AllReduce(queue: "q{i}", size: "1MB")')
    return f'gpus: {count}, queues: [(name: "q", count: {count}, gpu: "{{i}}")], {reduce}'


def copies(count: int, steps: int) -> str:
    return f'threads: [(name: "t", count: {count}, steps: [{",".join([KERNEL] * steps)}])]'


def background(microseconds: int) -> str:
    noise = f'(name: "b", steps: [Repeat(background: true, steps: [{KERNEL}, Finish()])])'
    return f'host: [Work(time: "{microseconds}us")], threads: [{noise}]'


KERNEL: str = 'Kernel(time: "1us")'
CASES: list[tuple[str, str, Contents]] = [
    ("1 GiB file", "run", flat_file),
    (
        "nesting",
        "run",
        scenario(
            lambda past: "host: [" + "Repeat(times: 1, steps: [" * (32 + past) + "])" * (32 + past) + "]"
        ),
    ),
    (
        "terms",
        "run",
        scenario(lambda past: 'host: [Work(time: "{' + "+".join(["1us"] * (100 + past)) + '}")]'),
    ),
    (
        "queues",
        "run",
        scenario(
            lambda past: (
                f'queues: [(name: "q", count: {100_000 + past})], '
                + loop(100_000, 'Kernel(queue: "q{i}", time: "1us")')
            )
        ),
    ),
    ("threads", "run", scenario(lambda past: threads(10_000 + past))),
    ("commands", "run", scenario(lambda past: loop(50_000_000 + past, KERNEL))),
    ("steps", "run", scenario(lambda past: loop(124_999_999 + past, 'Work(time: "1us")'))),
    (
        "waves",
        "run",
        scenario(
            lambda past: (
                f'host: [Kernel(groups: {1_600_000_000 + past}, group_size: 2048, group_time: "1us")]'
            )
        ),
    ),
    ("virtual time", "run", scenario(lambda past: loop(100 + past, 'Kernel(time: "86400s")'))),
    ("contexts", "run", scenario(lambda past: tenants("context", 1000 + past, ""))),
    ("partitions", "run", scenario(lambda past: tenants("partition", 1000 + past, ', units: "0..7"'))),
    ("GPUs", "run", scenario(lambda past: ranks(4096 + past))),
    ("copied steps", "run", scenario(lambda past: copies(5000 + past, 1000))),
    (
        "uunifast",
        "run",
        scenario(
            lambda past: (
                f'draws: {{"u": "uunifast({10_000 + past}, 1)"}}, host: [Work(time: "{{u[9] * 1s}}")]'
            )
        ),
    ),
    (
        "switches",
        "run --set timeslice=1us",
        scenario(lambda past: tenants("context", 2, "", f"{4_999_999 + 2 * past}us")),
    ),
    ("background", "run", scenario(lambda past: background(9_999_990 + 20 * past))),
    ("16 GiB trace", "run", trace),
    ("256 MiB value", "run", long_value),
    ("sweep points", "sweep -o out.csv --seeds {}", scenario(lambda _: f"host: [{KERNEL}]")),
]


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP_SECONDS, CPU_CAP_SECONDS))


def attempt(command: str, contents: Contents, past: int) -> tuple[bool, str]:
    """Whether it ran, or past the limit was refused for that reason; and what that cost."""
    with tempfile.TemporaryDirectory() as folder:
        with open(Path(folder, "input"), "wb") as file:
            file.writelines(contents(past))
        start = time.monotonic()
        arguments = [str(BINARY), *command.format(10_000_000 + past).split(), "input"]
        child = subprocess.Popen(
            arguments, cwd=folder, preexec_fn=cap, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        report = child.stderr.read().decode() if child.stderr else ""
        _, status, usage = os.wait4(child.pid, 0)
        cost = f"{time.monotonic() - start:6.1f} s {usage.ru_maxrss * 1024 / 1e9:5.2f} GB"
    names_it = any(word in report for word in ["limit", "only 32", "over 100", "10,000 parts"])
    code = os.waitstatus_to_exitcode(status)
    is_right = code == 2 and names_it if past else code == 0
    return is_right, cost if is_right else f"{cost} status {code}: {report[:200]}"


def main() -> int:
    failures = 0
    for name, command, contents in CASES:
        if all(word in name for word in sys.argv[1:]):
            (ran, at_limit), (refused, past_it) = (attempt(command, contents, past) for past in (0, 1))
            print(f"{name:14} runs in {at_limit}; past it, refused in {past_it}", flush=True)
            failures += not (ran and refused)
    return failures


if __name__ == "__main__":
    sys.exit(main())
