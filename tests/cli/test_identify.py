import json

import pytest

from dagwright.cli.app import main

CONFOUNDED = "c -> {x y}; x -> m -> y; p -> y"
INSTRUMENTED = "z -> x -> y; u [latent]; u -> {x y}"


@pytest.fixture
def run_identify(tmp_path, capsys):
    def run(edges, options=""):
        path = tmp_path / "study.dag"
        path.write_text(f"dag {{ x [exposure]; y [outcome]; {edges} }}")
        exit_code = main(["identify", str(path), *options.split()])
        return exit_code, " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.mark.parametrize(
    ("edges", "options", "expected_code", "phrase"),
    [
        (CONFOUNDED, "", 0, "Adjust for c and p."),
        (CONFOUNDED, "--exposure m", 0, "effect of m on y is identified"),
        (CONFOUNDED, "--holding m", 0, "implies an effect of 0"),
        (CONFOUNDED, "--given c", 0, "No further adjustment"),
        (CONFOUNDED, "--controls c,p", 0, "Controlling for c and p identifies"),
        (CONFOUNDED, "--controls m", 1, "does not identify"),
        (CONFOUNDED, "--controls", 1, "x <- c -> y"),
        (CONFOUNDED + "; m [adjusted]", "", 0, "adjusted (m) are not a valid adjustment set"),
        (CONFOUNDED, "--kind all --limit 1", 0, "cut short"),
        (CONFOUNDED, "--include p", 0, "c and p"),
        (CONFOUNDED, "--exclude c", 1, "No adjustment set"),
        (CONFOUNDED, "--roles", 0, "mediator"),
        (CONFOUNDED, "--factorize --do x", 0, "P(c) P(p) P(m | x) P(y | c, p, m)"),
        (CONFOUNDED, "--rule 2", 0, "does not allow"),
        (CONFOUNDED, "--rule 2 --given c --latex", 0, r"= P(y \mid c, x)"),
        (CONFOUNDED, "--rule 2 --latex", 1, "does not allow"),
        (CONFOUNDED, "--randomize", 0, "x_assigned -> x"),
        (CONFOUNDED, "--noncompliance", 0, "c -> x"),
        (CONFOUNDED + '; c [columns="a, b"]', "--controls a", 2, "Name its node, 'c'"),
        (CONFOUNDED, "--do x", 0, "c -> y"),
        (CONFOUNDED, "--latex", 0, r"\sum_{c, p}"),
        (CONFOUNDED + "; blood pressure -> y", "", 0, "No arrow touches 'blood'"),
        (INSTRUMENTED, "", 1, "Measuring u would identify it."),
        (INSTRUMENTED, "--latex", 1, "not identified"),
        (INSTRUMENTED, "--instruments", 0, "1 instrument"),
        (INSTRUMENTED, "--instrument z", 0, "is valid"),
        (INSTRUMENTED, "--disjunctive --instrument z", 0, "known instrument"),
        ("x -> m -> y; x <-> y", "", 0, "front-door"),
        ("x -> y; y -> {x y} [lag=1]", "--waves 2", 0, "g-formula"),
        ("x -> y; y -> x [lag=1]", "--waves 2 --exposure x", 2, "mean 'x_1' or 'x_2'?"),
        ("{x y} -> s; s [selected]", "", 1, "selected on s"),
        (CONFOUNDED, "--roles --kind all", 2, "--kind cannot be combined with --roles"),
        (CONFOUNDED, "--given cc", 2, "no variable 'cc'"),
    ],
)
def test_options_give_expected_output_and_exit_code(run_identify, edges, options, expected_code, phrase):
    exit_code, output = run_identify(edges, options)
    assert phrase in output
    assert exit_code == expected_code


def test_json_is_printed_for_an_unidentified_effect(run_identify):
    exit_code, output = run_identify(INSTRUMENTED, "--json")
    result = json.loads(output)
    assert (exit_code, result["identified"], result["measure"]) == (1, False, ["u"])
