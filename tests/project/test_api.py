"""Every public name and signature is a promise: api.txt may only gain names and defaults."""

import inspect
import pkgutil
from pathlib import Path

import ragged as rg
import ragged.paddle

MODULES = ["paddle", "transformers"]
PROMISED = (Path(__file__).parents[1] / "api.txt").read_text().splitlines()


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def signature_of(function):
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(parameters))


def inherited(kind):
    return {name for base in (tuple, dict) if issubclass(kind, base) for name in public(base)}


def describe(name, value):
    if not inspect.isclass(value):
        yield name + (signature_of(value) if inspect.isroutine(value) and callable(value) else "")
        return
    bases = [
        base.__name__ for base in value.__mro__[1:] if base.__name__.endswith(("Error", "Warning"))
    ]
    # Only the library builds these, so their constructors are no promise.
    is_result = value in (rg.Packed, rg.PrefixTree, rg.Report, rg.Windows)
    signature = "" if bases or is_result else signature_of(value)
    yield f"class {name}: {', '.join(bases)}" if bases else f"class {name}{signature}"
    for member in sorted(set(public(value)) - set(public(Exception)) - inherited(value)):
        yield from describe(f"{name}.{member}", getattr(value, member))


def exports(module):
    assert set(public(module)) - set(MODULES) == set(module.__all__) - {"__version__"}
    for name in sorted(module.__all__):
        yield from describe(f"{module.__name__}.{name}", getattr(module, name))


def interface():
    for module in (rg, ragged.paddle):
        yield from exports(module)
    x = rg.tensor([[1]])
    results = [rg.pad(x), rg.topk(x, 1), rg.windows(x, 1), rg.pack({"x": x}, 1), rg.prefix_tree(x)]
    results.append(rg.check({"x": x}))
    for result in (*results, rg.LoDError(""), rg.AlignmentError(""), rg.EmptySequenceError("")):
        for name in sorted(set(public(result)) - {*public(Exception), *public(tuple)}):
            yield from describe(f"{type(result).__name__}().{name}", getattr(result, name))


def test_the_public_names_and_signatures():
    assert list(interface()) == [line for line in PROMISED if "ragged.transformers." not in line]


def test_those_of_the_transformers_module(transformers):
    import ragged.transformers

    expected = [line for line in PROMISED if "ragged.transformers." in line]
    assert list(exports(ragged.transformers)) == expected


def test_the_public_modules():
    for package, expected in ((rg, MODULES), (ragged.paddle, [])):
        names = [module.name for module in pkgutil.iter_modules(package.__path__)]
        assert [name for name in names if not name.startswith("_")] == expected
