"""A release may add to the public names and arguments in public-names.txt, and may change none that were released."""

import ast
import importlib.util
import inspect
import pkgutil
from inspect import Parameter
from pathlib import Path

import headrace as hr
import headrace.integrations
import pytest
from headrace._index import Indexed
from headrace._pack import Packed
from support import write_shards

PINNED, RELEASED = Path(__file__).parent / "public-names.txt", Path(__file__).parent / "stored" / "public-names.txt"
# These import their frameworks, so their source is read instead.
UNIMPORTED = {"jax", "lightning", "ray", "torchdata", "transformers"}
PROTOCOLS = {"__init__", "__len__", "__iter__", "__getitem__", "__enter__", "__exit__", "__arrow_c_stream__"}
NOT_FOR_USERS = {"headrace.Dataset.__init__", "headrace.BlobFile.__init__"}
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def is_public(name):
    return not name.startswith("_") or name in PROTOCOLS


def parsed(arguments):
    return inspect.signature(eval(f"lambda {arguments}: None"))


def of_object(name, value):
    if inspect.isfunction(value):
        plain = [
            each.replace(annotation=each.empty, default=... if type(each.default) is object else each.default)
            for each in inspect.signature(value).parameters.values()
        ]
        yield name, inspect.Signature(plain)
        return
    yield name, None
    if inspect.isclass(value):
        own = (kind for kind in value.__mro__ if kind.__module__.startswith("headrace"))
        for member in {member for kind in own for member in vars(kind) if is_public(member)}:
            yield from of_object(f"{name}.{member}", getattr(value, member))


def of_source(prefix, body, is_shown):
    for node in body:
        if isinstance(node, ast.ClassDef) and is_shown(node.name):
            yield f"{prefix}.{node.name}", None
            yield from of_source(f"{prefix}.{node.name}", node.body, is_public)
        elif isinstance(node, ast.FunctionDef) and is_shown(node.name):
            for argument in ast.walk(node.args):
                argument.annotation = None
            yield f"{prefix}.{node.name}", parsed(ast.unparse(node.args))


def of_module(name):
    if name.rpartition(".")[2] in UNIMPORTED:
        body = ast.parse(Path(importlib.util.find_spec(name).origin).read_text()).body
        (shown,) = (n.value for n in body if isinstance(n, ast.Assign) and ast.unparse(n.targets[0]) == "__all__")
        yield from of_source(name, body, ast.literal_eval(shown).__contains__)
    else:
        module = importlib.import_module(name)
        for member in module.__all__:
            yield from of_object(f"{name}.{member}", getattr(module, member))


def current():
    adapters = [each.name for each in pkgutil.iter_modules(headrace.integrations.__path__) if is_public(each.name)]
    modules = ["headrace", "headrace.integrations", *(f"headrace.integrations.{name}" for name in adapters)]
    results = [*of_object("Indexed", Indexed), *of_object("Packed", Packed)]
    found = [*results, *(entry for module in modules for entry in of_module(module))]
    return {name: signature for name, signature in found if name not in NOT_FOR_USERS}


def pinned(path=PINNED):
    lines = (line.partition("(") for line in path.read_text().splitlines())
    return {name: parsed(arguments[:-1]) if arguments else None for name, _, arguments in lines}


def keeps_calls_working(old, new):
    def positional(signature):
        return [each.name for each in signature.parameters.values() if each.kind in POSITIONAL]

    kept = all(new.parameters.get(name) == each for name, each in old.parameters.items())
    added = [each for name, each in new.parameters.items() if name not in old.parameters]
    optional = all(each.default is not each.empty or each.kind in VARIADIC for each in added)
    return kept and optional and positional(new)[: len(positional(old))] == positional(old)


@pytest.mark.parametrize("path", [RELEASED, PINNED])
def test_nothing_is_removed_or_changed(path):
    now = current()
    for name, old in pinned(path).items():
        assert name in now
        assert now[name] is None if old is None else keeps_calls_working(old, now[name]), f"{name}{now[name]}"


def test_additions_are_pinned():
    before = pinned()
    assert [f"{name}{new or ''}" for name, new in current().items() if before.get(name, False) != new] == []


@pytest.mark.parametrize(
    ("new", "works"),
    [
        ("a, b=1, d=3, *, e=4, c=2", True),
        ("a, d=3, b=1, *, c=2", False),
        ("a, b=5, *, c=2", False),
        ("a, *, b=1, c=2", False),
        ("x, b=1, *, c=2", False),
        ("a, b=1, *, c=2, d", False),
        ("a, b=1", False),
    ],
)
def test_what_counts_as_a_change(new, works):
    assert keeps_calls_working(parsed("a, b=1, *, c=2"), parsed(new)) == works


def test_attributes_of_instances(tmp_path):
    ds = hr.open(write_shards(tmp_path / "data", [2]))
    loader, blob = hr.Loader(ds, 2, output="numpy"), ds.decode(bin=hr.Blob())[0]["bin"]
    assert loader.dataset is ds and (loader.batch_size, loader.num_workers) == (2, 0)
    assert loader.batch_sampler.batch_size == loader.batch_size and loader.device is None
    assert blob.name.endswith(".bin") and blob.size == 40
    with hr.Writer(tmp_path / "written") as writer:
        writer.write({"n": 1})
    assert writer.written == writer.result.samples == 1
