"""Helpers for the exchange formats: conversion warnings, and escaping of unsupported attributes."""

import re
import sys
import warnings
from collections.abc import Collection, Iterable
from itertools import count
from pathlib import Path

from dagwright.diagram.attributes import Attributes
from dagwright.diagram.model import Diagram
from dagwright.diagram.syntax.source_map import SourceMap
from dagwright.errors import format_list

_ESCAPE_PREFIX = "dagwright_"


class ConversionWarning(UserWarning):
    """Something was omitted or changed, because one of the two formats cannot represent it."""


def warn_conversion(message: str) -> None:
    warnings.warn_explicit(message, ConversionWarning, Path(__file__).parents[2].name, 0)


def warn_omitted(items: Iterable[str], reason: str) -> None:
    if distinct := sorted(set(items)):
        warn_conversion(f"Left out {format_list(distinct)}: {reason}.")


def extract_comments(diagram: Diagram) -> list[str]:
    """The comments and whole-diagram settings of its source, as lines of plain text."""
    if diagram.source is None or not re.search("[#=]", diagram.source):
        return []
    source_map = SourceMap(diagram.source)
    settings = [f"{key}={value}" for key, value in source_map.settings.items()]
    comments = [comment.lstrip("#") for comment in source_map.iter_comments()] + settings
    return [line.strip() for comment in comments for line in comment.splitlines() if line.strip()]


def escape_keys(attributes: Attributes, reserved: Collection[str]) -> dict[str, str]:
    """Rename the attributes that the other format would reject, or reserves."""
    return {
        key
        if re.fullmatch(r"[A-Za-z]\w*", key, re.ASCII) and key not in reserved and not key.startswith(_ESCAPE_PREFIX)
        else _ESCAPE_PREFIX + re.sub(r"[^A-Za-z0-9]", lambda m: f"_{ord(m[0]):x}_", key): value
        for key, value in attributes.items()
    }


def unescape_keys(attributes: Attributes) -> dict[str, str]:
    return {
        re.sub(r"_((?:10|[0-9a-f])?[0-9a-f]{1,4})_", _decode_code_point, key.removeprefix(_ESCAPE_PREFIX))
        if key.startswith(_ESCAPE_PREFIX)
        else key: value
        for key, value in attributes.items()
    }


def mark_unobserved(attributes: Attributes) -> dict[str, str]:
    """Turn DoWhy's `observed="no"` into `latent`."""
    observed = attributes.get("observed", "").strip().lower()
    if observed not in ("no", "false", "0", "yes", "true", "1"):
        return dict(attributes)
    remaining = {key: value for key, value in attributes.items() if key != "observed"}
    return remaining | ({"latent": "1"} if observed in ("no", "false", "0") else {})


def make_unique_name(base_name: str, existing_names: Collection[str]) -> str:
    return next(name for n in count() if (name := f"{base_name}_{n}" if n else base_name) not in existing_names)


def _decode_code_point(code: re.Match[str]) -> str:
    return chr(int(code[1], 16))


def decode_html_entity(code: str) -> str | None:
    """The character that an HTML entity such as `amp`, `#233` or `#xe9` represents."""
    from html.entities import name2codepoint

    code_point = name2codepoint.get(code)
    if digits := re.fullmatch(r"#(?:([0-9]+)|x([0-9A-Fa-f]+))", code):
        code_point = int(digits[1]) if digits[1] else int(digits[2], 16)
    return chr(code_point) if code_point is not None and code_point <= sys.maxunicode else None
