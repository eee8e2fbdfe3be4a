import pytest
from hypothesis import settings

from dagwright.examples import copy_example, list_example_names

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--static-page", action="store_true", help="run every editor test on the static page too")


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """Change to a temporary directory that contains the files of every packaged example."""
    monkeypatch.chdir(tmp_path)
    for name in list_example_names():
        copy_example(name)
    return tmp_path
