"""Every result class is registered with the module that holds its view."""

import pkgutil
from importlib import import_module

import pytest

import dagwright
from dagwright.present.describe import VIEW_MODULES, describe, view
from dagwright.result import Result


def list_subclasses(cls):
    return [subclass for child in cls.__subclasses__() for subclass in (child, *list_subclasses(child))]


def test_registry_matches_the_views():
    for module in pkgutil.walk_packages(dagwright.__path__, "dagwright."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    actual = {
        (view.dispatch(cls).__module__.removeprefix("dagwright.present."), cls.__name__)
        for cls in list_subclasses(Result)
        if cls.__module__.startswith("dagwright.")
    }
    assert actual == {(module, name) for module, names in VIEW_MODULES.items() for name in names}


def test_object_without_a_view_is_an_error():
    with pytest.raises(TypeError, match="has no view"):
        describe(object())
