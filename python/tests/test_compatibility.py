"""Every name of the released package, and every parameter, must stay."""

import inspect
import pathlib
import typing

import cmdsim
import cmdsim.records
import cmdsim.testing

FROZEN = pathlib.Path(__file__).parents[2] / "tests/data/release-2/python.txt"


def parameters(path, function):
    """A parameter that can be given by its position has to keep that too."""
    for position, own in enumerate(inspect.signature(function).parameters.values()):
        if own.kind is own.VAR_KEYWORD:
            for keywords in typing.get_args(own.annotation):
                yield from (f"{path}({name}=)" for name in getattr(keywords, "__annotations__", ()))
        elif own.kind is own.KEYWORD_ONLY:
            yield f"{path}({own.name}=)"
        elif own.name != "self":
            yield f"{path}({position}: {own.name})"


def names(path, item):
    yield path
    if inspect.isfunction(item):
        yield from parameters(path, item)
    elif inspect.isclass(item):
        for base in (own for own in item.__mro__ if own.__module__.startswith("cmdsim")):
            for name in {**vars(base), **inspect.get_annotations(base)}:
                if not name.startswith("_"):
                    yield from names(f"{path}.{name}", vars(base).get(name))


def public_names():
    modules = [cmdsim, cmdsim.records, cmdsim.testing]
    items = ((f"{own.__name__}.{name}", getattr(own, name)) for own in modules for name in own.__all__)
    return {name for path, item in items for name in names(path, item)}


def test_every_released_name_is_still_there():
    frozen = set(FROZEN.read_text().splitlines())
    assert len(frozen) > 500
    assert frozen - public_names() == set()
