"""The session's replies, without a browser."""

import json
import random
import shlex
import time
from base64 import b64decode
from pathlib import Path

import pytest

import dagwright as dw
from dagwright.cli.app import main
from dagwright.editor.core.exports import EXPORT_FORMATS
from dagwright.editor.core.session import Session

EMPTY_DOC = {"places": [], "scale": 1, "holding": [], "model": "", "options": {}}


class FakePage:
    """Holds a document as the page does. Every reply is round-tripped through JSON."""

    def __init__(self, *session_arguments, **doc):
        self.session = Session(*session_arguments)
        self.doc = EMPTY_DOC | {"text": self.send_request("read_files")["disk"]["text"]} | doc
        self.apply_change(None)

    def send_request(self, request_type, **fields):
        return json.loads(json.dumps(self.session.handle_request({"type": request_type, **fields}), allow_nan=False))

    def apply_change(self, kind, **fields):
        reply = self.send_request("edit_diagram", doc=self.doc, change=kind and {"kind": kind, **fields})
        if "doc" in reply:
            self.view, self.doc = reply, reply["doc"]
        return reply

    def run_job(self, task, **fields):
        reply = self.send_request("start_job", task=task, doc=self.doc, data=self.view["data"], **fields)
        job = reply.get("job")
        while not reply.keys() & {"result", "error"}:
            time.sleep(0.01)
            reply = self.send_request("poll_job", job=job)
        return reply

    @property
    def positions(self):
        return {name: (x, y) for name, x, y in self.doc["places"]}


def open_text(text, **doc):
    return FakePage(dw.parse_diagram(text), **doc)


def sample_change(rng, diagram):
    node, other_node = rng.choices(diagram.nodes, k=2)
    position, new_name = [rng.uniform(0, 600), rng.uniform(0, 600)], f"n {rng.randrange(30)}"
    role = rng.choice(["exposure", "outcome", "adjusted", "held", "latent", "selected"])
    changes = [
        {"kind": "add_node", "name": new_name, "position": rng.choice([position, None])},
        {"kind": "rename_node", "node": node, "name": new_name},
        {"kind": "move_node", "node": node, "position": position},
        *[{"kind": "toggle_role", "node": node, "role": role}] * 3,
        *[{"kind": "add_edge", "edge": [node, rng.choice(["->", "->", "<->"]), other_node, 0]}] * 4,
        *[{"kind": "remove_node", "node": node}] * (len(diagram.nodes) > 4),
    ]
    for edge in rng.sample(list(diagram.links), min(1, len(diagram.links))):
        changes += [{"kind": kind, "edge": edge} for kind in ("reverse_edge", "toggle_edge_type", "remove_edge")]
        changes += [{"kind": "set_control_point", "edge": edge, "position": position}]
    return rng.choice(changes)


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_preserve_comments_and_positions_and_offer_valid_fixes(seed):
    rng = random.Random(seed)
    positions = ['[pos="0.1,0.2"]', '[pos="0.9,0.4"]'] if seed % 2 else ["", ""]
    page = open_text("dag {{ # comment\n a {}; b {}; c -> {{a b}}; a -> d -> b }}".format(*positions))
    for _ in range(150):
        previous_positions, change = page.positions, sample_change(rng, page.session.diagram)
        assert "Internal error" not in page.apply_change(**change).get("error", "")
        assert "# comment" in page.doc["text"]
        for name in previous_positions.keys() & page.positions.keys() - {change.get("node")}:
            assert page.positions[name] == pytest.approx(previous_positions[name], abs=1)
        sent_doc = page.doc
        assert page.apply_change(None)["doc"] == sent_doc
        for fix in page.view["analysis"]["verdict"]["fixes"][:1]:
            fixed = page.send_request("edit_diagram", doc=sent_doc, change=fix["change"])
            if fix["label"] == "Remove the adjustment":  # No adjustment set exists.
                assert "adds bias" not in fixed["analysis"]["verdict"]["detail"]
                continue
            assert fixed["analysis"]["verdict"]["status"] == "success"
            assert not any(edge["biasing"] for edge in fixed["graph"]["edges"])


@pytest.mark.parametrize(
    ("edges", "expected_status", "expected_text"),
    [
        ("x -> y", "success", "identifies the effect"),
        ("x -> m -> y; x <-> y", "warning", "front-door"),
        ("z -> x -> y; x <-> y", "error", "z can serve as an instrument"),
        ("x -> y; y -> x [lag=1]", "neutral", "Unroll"),
        ("x; y", "success", "no causal path"),
    ],
)
def test_verdict_has_expected_status_and_text(edges, expected_status, expected_text):
    verdict = open_text(f"dag {{ x [exposure]; y [outcome]; {edges} }}").view["analysis"]["verdict"]
    assert verdict["status"] == expected_status
    assert expected_text in f"{verdict['headline']} {verdict['detail']}"


def test_a_renamed_node_keeps_its_column(examples):
    page = FakePage("kidney-stones.dag", "kidney-stones.csv")
    page.apply_change("rename_node", node="size", name="stone size")
    assert page.session.diagram.columns("stone size")[0].name == "size"
    assert page.view["unused_columns"] == ["patients"]


def test_invalid_adjustment_set_gives_no_estimate(examples):
    page = FakePage("voting-rights.dag", "voting-rights.csv")
    assert page.run_job("estimate")["result"]["levels"]["exposure"] == ["0", "1"]
    page.apply_change("set_controls", nodes=["age"])
    assert "is open" in page.run_job("estimate")["error"]


@pytest.mark.parametrize("direct", [False, True])
def test_generated_code_and_commands_reproduce_the_results(examples, capsys, direct):
    if direct:
        options = {"method": "regression", "held": {"ivy": "0"}}
        page = FakePage("small.dag", "voting-rights.csv", options=options)
        nodes = 'black [exposure]; decision [outcome]; m [columns="ivy, democrat"]; '
        page.apply_change("replace_diagram", text=nodes + "{black female} -> {m decision}; m -> decision")
        page.apply_change("set_controls", nodes=["female"], holding=["m"])
        page.send_request("save_diagram", text=page.doc["text"], expected_version="")
    else:
        options = {"counts": "patients", "contrast": ["PN", "open"], "scale": "ratio"}
        page = FakePage("kidney-stones.dag", "kidney-stones.csv", options=options, model="success ~ size")
    headlines = [page.run_job(task)["result"]["headline"] for task in ("estimate", "sensitivity", "falsify")]
    headlines.append(page.view["analysis"]["verdict"]["headline"])

    def output_has_all_headlines():
        output = " ".join(capsys.readouterr().out.split())
        return [sentence for sentence in headlines if sentence in output] == headlines

    exec(page.view["code"]["python"], {})
    assert output_has_all_headlines()
    exit_codes = [main(shlex.split(line)[1:]) for line in page.view["code"]["commands"].splitlines()]
    assert 2 not in exit_codes
    assert output_has_all_headlines()


@pytest.mark.parametrize("task", EXPORT_FORMATS)
def test_every_format_is_written(examples, task):
    signatures = {"svg": b"<", "png": b"\x89PNG", "pdf": b"%PDF", "html": b"<!DOC", "docx": b"PK"}
    page = FakePage("kidney-stones.dag", "kidney-stones.csv", options={"counts": "patients"})
    for format in EXPORT_FORMATS[task]:
        content = b64decode(page.run_job(task, format=format, style="plain")["result"]["content"])
        assert content.startswith(signatures[format]) if format in signatures else b"surgery" in content


def test_unreadable_data_file_gives_an_error(examples):
    page = FakePage("nhefs.dag", "nhefs.csv")
    Path("nhefs.csv").write_bytes(b"")
    assert page.send_request("read_files")["data"]["id"] != page.view["data"]
    page.apply_change(None)
    assert "empty" in page.run_job("estimate")["error"]


def test_save_preserves_crlf_and_recreates_a_deleted_file(examples):
    file = Path("typed.dag")
    file.write_bytes("# Müller's café\r\ndag { a -> b }\r\n".encode("utf-8-sig"))
    page = FakePage(file)
    version = page.send_request("read_files")["disk"]["version"]
    saved = page.send_request("save_diagram", text=page.doc["text"], expected_version=version)
    assert file.read_bytes() == "# Müller's café\r\ndag { a -> b }\r\n".encode()
    assert saved["disk"]["version"] == page.send_request("read_files")["disk"]["version"]
    file.unlink()
    page.send_request("save_diagram", text="dag {}", expected_version=version)
    assert file.read_text() == "dag {}"
