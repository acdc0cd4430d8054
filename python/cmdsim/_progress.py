"""How far a sweep or a search has got."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TypeAlias

Listener: TypeAlias = Callable[[int, int], object]
Progress: TypeAlias = bool | Listener | None


@contextlib.contextmanager
def listening(progress: Progress, unit: str) -> Iterator[Listener | None]:
    """By default there is a bar on a terminal and in a notebook, once the work has taken a second."""
    if progress is None:
        progress = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    if callable(progress) or not progress:
        yield progress or None
        return
    # It is imported late, so that the command starts without it.
    from tqdm import tqdm

    with tqdm(unit=unit, delay=1, leave=False) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show
