"""The examples in the public docstrings run, and print what they show."""

import doctest
import inspect

import pytest

from gbdt_gpu import interop


@pytest.mark.parametrize("name", interop.__all__)
def test_every_parameter_is_described_and_the_example_runs(name):
    function = getattr(interop, name)
    for parameter in inspect.signature(function).parameters:
        assert f"\n{parameter} : " in inspect.getdoc(function)
    (example,) = doctest.DocTestFinder().find(function, globs={})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
