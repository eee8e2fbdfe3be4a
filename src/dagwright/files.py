"""Text decoding and atomic file writes."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from dagwright.errors import DagwrightError

FilePath = str | os.PathLike[str]

_NON_ASCII_WORD_PATTERN = rb"(?<![@-~])[@-~]*+[\x80-\xff][@-~\x80-\xff]*"
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman"),
    *("gb18030", "big5", *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259)))),
)
"""The encodings in common use on Windows and macOS."""
_LATIN1_TO_CP1252 = {code: bytes([code]).decode("cp1252", "ignore") or chr(code) for code in range(0x80, 0xA0)}


def decode_text(content: bytes) -> str:
    """Decode a text file's bytes. Raises UnicodeDecodeError if they are not text."""
    return content.decode(detect_encoding(content))


def decode_utf8_or_cp1252(content: bytes) -> str:
    """Decode a string that is too short for `detect_encoding`. Every byte sequence has a result."""
    with suppress(UnicodeDecodeError):
        return content.decode()
    return content.decode("latin1").translate(_LATIN1_TO_CP1252)


def detect_encoding(content: bytes) -> str:
    """Detect the encoding from the non-ASCII words alone, since numeric content would dilute the evidence."""
    if b"\0" not in content:  # UTF-16 and UTF-32 can also be valid UTF-8.
        with suppress(UnicodeDecodeError):
            return "utf-8-sig" if content.decode().startswith("\ufeff") else "utf-8"
    import chardet

    words = dict.fromkeys(match[0] for match in islice(re.finditer(_NON_ASCII_WORD_PATTERN, content), 5_000))
    sample = content if b"\0" in content else b" ".join(words)  # UTF-16 has no such words.
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `SystemExit`, so that cleanup code runs. An application's own handler is kept."""
    import signal
    import threading

    is_main_thread = threading.current_thread() is threading.main_thread()
    candidates = (number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP") and is_main_thread)
    signals = [number for number in candidates if signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in signals:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
        yield
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def replace_atomically(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    target = Path(os.path.realpath(path))
    # Replacing needs only the directory's permission, and would turn a pipe or a device into a file.
    if os.path.lexists(target) and not (target.is_file() and os.access(target, os.W_OK)):
        raise DagwrightError(f"Cannot write {path}: it is read-only, or not a regular file.")
    temporary_path = target.with_name(f".{os.urandom(6).hex()}{target.suffix}")
    try:
        with exit_on_termination():
            yield temporary_path
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    except OSError as error:
        raise DagwrightError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file(path: FilePath, content: str | bytes) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
