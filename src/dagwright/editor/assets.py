"""The front end's files, which the server and the widget share."""

from functools import cache
from importlib.resources import files

from dagwright.present.formats.html import load_stylesheet

_STYLESHEET_NAMES = ("base", "viewport", "canvas", "sidebar", "panels")


def read_asset(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


@cache
def load_modules() -> dict[str, str]:
    names = sorted(file.name for file in (files(__package__) / "static").iterdir())
    return {name: read_asset(name) for name in names if name.endswith(".js")}


@cache
def load_styles() -> str:
    return load_stylesheet() + "".join(read_asset(f"{name}.css") for name in _STYLESHEET_NAMES)
