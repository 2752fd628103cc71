"""Everything public is documented in NumPy's style, and every example in the package runs."""

import dataclasses
import doctest
import inspect
import pydoc
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends.cpu.backend import CpuBackend
from gbdt_gpu.params import SPECS

PACKAGE = Path(gg.__file__).parent
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def public_objects(name, value):
    """Yield `value` and all that users reach from it, each with its dotted name."""
    yield name, value
    if inspect.ismodule(value):
        for member_name in value.__all__:
            yield from public_objects(f"{name}.{member_name}", getattr(value, member_name))
    elif inspect.isclass(value):
        for member_name, member in inspect.getmembers(value):
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            is_ours = str(getattr(function, "__module__", "")).startswith("gbdt_gpu")
            if is_ours and not member_name.startswith("_"):
                yield f"{name}.{member_name}", member


PUBLIC = dict(public_objects("gg", gg))
CALLABLES = [name for name, value in PUBLIC.items() if callable(value)]


def docstring_of(value):
    """A method may inherit its docstring, as in `help`. A class must have its own."""
    is_method = inspect.isfunction(value) or isinstance(value, property | cached_property)
    return (inspect.getdoc(value) if is_method else inspect.cleandoc(value.__doc__ or "")) or ""


def sections_of(value):
    """The text of each underlined section, by its title."""
    parts = re.split(r"^([A-Z][\w ]+)\n-{3,}\n", docstring_of(value), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def described_in(section):
    """The names, or in "Returns" the types, that have an indented description below them."""
    headings = re.findall(r"^(\S.*)\n {4}\S", section, flags=re.MULTILINE)
    return [name.lstrip("*") for line in headings for name in line.split(" : ")[0].split(", ")]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_opens_with_a_summary(name):
    docstring = docstring_of(PUBLIC[name])
    summary = docstring.partition("\n\n")[0]
    assert re.fullmatch(r".{10,}\.", summary), "the summary must be one line, and a sentence"
    assert "{parameters}" not in docstring


@pytest.mark.parametrize("name", CALLABLES)
def test_just_the_parameters_are_described(name):
    value, sections = PUBLIC[name], sections_of(PUBLIC[name])
    is_record = dataclasses.is_dataclass(value) and "Parameters" not in sections
    described = described_in(sections.get("Attributes" if is_record else "Parameters", ""))
    parameters = [name for name in inspect.signature(value).parameters if name != "self"]
    assert sorted(described) == sorted(parameters)


@pytest.mark.parametrize("name", [name for name in CALLABLES if not inspect.isclass(PUBLIC[name])])
def test_the_result_is_described(name):
    sections = sections_of(PUBLIC[name])
    has_result = inspect.signature(PUBLIC[name]).return_annotation not in (None, "None")
    assert bool(described_in(sections.get("Returns", sections.get("Yields", "")))) == has_result


@pytest.mark.parametrize("name", CALLABLES)
def test_there_is_an_example(name):
    examples = doctest.DocTestParser().get_examples(sections_of(PUBLIC[name]).get("Examples", ""))
    assert any(example.want for example in examples), "an example must show some result"
    assert not any(example.options.get(doctest.SKIP) for example in examples)


@pytest.mark.parametrize("estimator_type", [gg.GBDTClassifier, gg.GBDTRegressor, gg.GBDTRanker])
def test_help_shows_an_estimators_parameters_from_the_table(estimator_type):
    names = list(SPECS)
    arguments = list(inspect.signature(estimator_type).parameters)
    assert arguments == [*names, "first_metric_only", "warm_start"]
    shown = pydoc.plain(pydoc.render_doc(estimator_type)).replace("|", " ")
    for name in names:
        assert f"{name}=None" in shown
        assert SPECS[name].help in " ".join(shown.split())


def test_help_shows_the_keys_that_train_takes():
    assert described_in(sections_of(gg.train)["Other Parameters"]) == list(SPECS)


@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
def test_the_examples_run_as_shown(module_name, tmp_path, monkeypatch):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    automatic = CpuBackend(1), "every backend gives the same bits"
    monkeypatch.setattr("gbdt_gpu.training.devices._automatic", lambda *args: automatic)
    runner, report = doctest.DocTestRunner(verbose=False), []
    for docstring in doctest.DocTestFinder().find(import_module(module_name), globs={}):
        folder = tmp_path / docstring.name
        folder.mkdir()
        monkeypatch.chdir(folder)
        runner.run(docstring, out=report.append)
        pyplot.close("all")
    assert not runner.failures, "".join(report)
    sources = inspect.getsource(import_module(module_name))
    assert runner.tries == len(re.findall(r'^ *(?:""")?>>> ', sources, flags=re.MULTILINE))
