"""Views of paths, with the nodes that block or open each."""

from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Document, Paragraph, Table
from dagwright.present.views.listing import build_truncation_note, format_count
from dagwright.reasoning.graph.paths import Path, Paths

PATH_TYPE_PREFIXES = {"all": "", "open": "open ", "backdoor": "back-door ", "causal": "causal "}


@view.register
def describe_path(result: Path) -> Document:
    return [Paragraph(f"{result.text} ({format_path_type(result)}; {format_path_status(result)})")]


@view.register
def describe_paths(result: Paths) -> Document:
    x, y, noun = format_list(result.x), format_list(result.y), f"{PATH_TYPE_PREFIXES[result.kind]}path"
    condition_text = f"Given {format_list(result.given)}" if result.given else "With nothing given"
    if result.separated:
        verdict = f"{condition_text}, no path is open: the diagram makes them independent."
    elif result.biasing_path:
        verdict = f"{condition_text}, a non-causal path is open: {result.biasing_path.text}."
    elif result.distorting:
        verdict = (
            f"{condition_text}, no back-door path is open, but conditioning on "
            f"{format_list(result.distorting)}, downstream of an open causal path, distorts the effect."
        )
    else:
        verdict = f"{condition_text}, only causal paths are open."
    if not result.shown:
        return [Paragraph(f"There is no {noun} from {x} to {y}.", "lead"), Paragraph(verdict)]
    paths = sorted(result.shown, key=lambda p: (not p.open, not p.causal, len(p.nodes), p.text))
    verb = "is" if len(paths) == 1 else "are"
    rows = [[path.text, format_path_type(path), format_path_status(path)] for path in paths]
    lead = Paragraph(f"There {verb} {format_count(result, noun, f'{noun}s')} from {x} to {y}.", "lead")
    return [lead, Paragraph(verdict), Table(["Path", "Kind", "Status"], rows), *build_truncation_note(result)]


def format_path_type(path: Path) -> str:
    return "causal" if path.causal else "back-door" if path.backdoor else "non-causal"


def format_path_status(path: Path) -> str:
    if path.open and path.opened_by == tuple(sorted(path.colliders)):
        return f"opened at collider {format_list(path.colliders)}" if path.colliders else "open"
    if path.open:
        return f"opened at collider {format_list(path.colliders)} by {format_list(path.opened_by)}"
    closed_colliders = (f"collider {node}" for node in path.closed_colliders)
    return f"blocked by {format_list([*path.blocked_by, *closed_colliders])}"
