"""The `dagwright` entry point: command registration, and the mapping from exceptions to exit codes."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from cyclopts import App, CycloptsError, Parameter
from cyclopts.exceptions import MissingArgumentError, UnusedCliTokensError

from dagwright.cli.data import show_progress
from dagwright.cli.option_style import format_cli_option
from dagwright.cli.options import print_error
from dagwright.errors import DagwrightError, NoOverlapError, NotIdentifiedError, format_list
from dagwright.files import exit_on_termination
from dagwright.spelling import use_option_style

EXIT_REFUSED, EXIT_BAD_INPUT, EXIT_INTERNAL_ERROR, EXIT_INTERRUPTED = 1, 2, 70, 130
_GC_ALLOCATION_THRESHOLD = 20_000

COMMANDS = {
    "identify": "Find an adjustment set or a formula that identifies the effect.",
    "paths": "List the paths between exposure and outcome, and what blocks or opens each.",
    "implications": "List the conditional independencies that the diagram implies.",
    "regress": "Fit regressions, and set their coefficients side by side.",
    "audit": "Give the causal interpretation of each regression coefficient.",
    "reanalyze": "Refit a regression with valid adjustment sets from the diagram.",
    "compare": "Evaluate one causal query under alternative diagrams.",
    "fragility": "Find the absent edges that would invalidate the adjustment set.",
    "estimate": "Estimate a causal effect from data.",
    "did": "Estimate an effect by difference-in-differences.",
    "rd": "Estimate an effect by regression discontinuity.",
    "mediate": "Decompose an effect into direct and indirect effects.",
    "falsify": "Test the diagram against data.",
    "sensitivity": "Quantify the unmeasured confounding needed to change the conclusion.",
    "simulate": "Simulate data from the diagram, or plan a study.",
    "draw": "Draw the diagram as SVG, PNG, PDF or TikZ.",
    "convert": "Convert a diagram to another format.",
    "report": "Write the methods appendix.",
    "edit": "Open the diagram in the browser editor.",
    "site": "Write the editor as static files, for any web host.",
    "example": "Copy a worked example into the current directory.",
}


def _get_version() -> str:
    from importlib.metadata import version

    return version("dagwright")


def _build_app() -> App:
    app = App(
        name="dagwright",
        help="Causal diagrams: identify and estimate causal effects.",
        version=_get_version,
        default_parameter=Parameter(negative_iterable=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for index, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"dagwright.cli.commands.{name}:run", name=name, help=summary, sort_key=index)
    return app


@exit_on_termination()
def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. No error escapes as a traceback."""
    if arguments is None:
        # Garbage collection during imports and at exit would take a quarter of a short run.
        gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    command, *words = (sys.argv[1:] if arguments is None else arguments) or [""]
    style = partial(format_cli_option, command=command, files=list(takewhile(lambda w: w[:2] != "--", words[:2])))
    try:
        with use_option_style(style), show_progress(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print_error(f"Note: {message}")
            return int(_build_app()(arguments, exit_on_error=False, print_error=False) or 0)
    except (NotIdentifiedError, NoOverlapError) as error:
        return _report_failure(error, EXIT_REFUSED)
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Redirect stdout so that the flush at exit succeeds.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except CycloptsError as error:
        return _report_failure(_format_usage_error(error), EXIT_BAD_INPUT)
    except (DagwrightError, OSError) as error:
        return _report_failure(error, EXIT_BAD_INPUT)
    except KeyboardInterrupt:
        return _report_failure("Interrupted.", EXIT_INTERRUPTED)
    except MemoryError:
        return _report_failure("Out of memory: this job needs more than the machine has.", EXIT_BAD_INPUT)
    except Exception as error:
        return _report_failure(f"Internal error in Dagwright; please report it: {error!r}", EXIT_INTERNAL_ERROR)


def _format_usage_error(error: CycloptsError) -> str:
    """Return the message for a parsing `error`, followed by the command that prints help."""
    message = str(error)
    if isinstance(error, UnusedCliTokensError):
        unused_tokens = format_list(map(repr, error.unused_tokens or ()))
        message = f"Unexpected argument {unused_tokens}. An option's name may be missing."
    elif isinstance(error, MissingArgumentError) and error.argument:
        name = error.argument.name
        if not name.startswith("-"):
            message = f"{name} is missing. Name the files first, before any option."
    command = " ".join(["dagwright", *(error.command_chain or ())])
    return f"{message}\nFor help, run: {command} --help"


def _report_failure(message: object, exit_code: int) -> int:
    print_error(message)
    return exit_code
