"""Report contents, reproducibility and privacy."""

import hashlib
import json
import re
import shlex
import zipfile
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt

import dagwright as dw
from dagwright.cli.app import main
from dagwright.diagram.edges import Edge
from dagwright.present.describe import describe
from dagwright.present.document import Figure, Heading, Table
from dagwright.present.report.references import REFERENCES
from tests.present import programs
from tests.present.diagrams import LAGGED, build_random_diagram

KIDNEY = ["kidney-stones.dag", "kidney-stones.csv", "--counts", "patients"]
MARKUP_NAMES = ["<script>x</script>", "50% & $x_1$", "=SUM(A1)", r"\input{a} #let"]


def get_text(report):
    return " ".join(repr(report).split())


def get_headings(report):
    parts = [part for part in describe(report) if isinstance(part, Heading) and part.level == 2]
    return [part.text.lstrip("0123456789. ") for part in parts]


def find_table(report, caption):
    return next(p for p in describe(report) if isinstance(p, Table) and caption in p.caption)


def simulate_data(n=400):
    """z is an instrument, c confounds, and x acts on y through m."""
    rng = np.random.default_rng(1)
    z, c = rng.integers(2, size=n), rng.normal(size=n)
    x = (z + 0.5 * c + rng.normal(size=n) > 0.5).astype(int)
    m = x + rng.normal(size=n)
    y = 2 * m + c + rng.normal(size=n)
    return pl.DataFrame({"z": z, "c": c, "x": x, "m": m, "y": y, "k": y + rng.normal(size=n)})


def build_diagram(extra_source=""):
    return dw.parse_diagram(f"x [exposure] y [outcome] z -> x -> m -> y -> k  x <- c -> y {extra_source}")


@pytest.fixture(scope="module")
def full_report():
    rivals = {"rival": build_diagram("z -> y")}
    return dw.report(build_diagram(), simulate_data(), formula="y ~ x + m + k", rivals=rivals)


@pytest.fixture(scope="module")
def markup_report():
    x, y, c, u = MARKUP_NAMES
    edges = {(x, "->", y): {"why": u}, (c, "->", x): {}, (c, "->", y): {}, (u, "->", y): {}}
    roles = {x: {"exposure": "1"}, y: {"outcome": "1"}}
    diagram = dw.Diagram(roles, {Edge(*edge): attributes for edge, attributes in edges.items()})
    data = simulate_data().select(pl.col("x", "y", "c", "k")).rename(dict(zip("xyck", MARKUP_NAMES, strict=True)))
    return dw.report(diagram, data)


def test_has_every_section_and_the_numbers_of_the_results(full_report):
    assert full_report.missing == {}
    assert get_headings(full_report) == [
        *("Summary", "Question and estimand", "Causal diagram", "Identification and adjustment set"),
        *("Arrows assumed absent", "Estimate", "Audit of the regressions"),
        *("Alternative diagrams", "Tests of the diagram", "Sensitivity to unmeasured confounding"),
        *("Methods paragraph", "Reproducing this report", "References"),
    ]
    methods = {row[0]: row[1].value for row in find_table(full_report, "by each method").rows}
    assert next(iter(methods.values())) == dw.estimate(build_diagram(), simulate_data()).estimate
    weighted = dw.estimate(build_diagram(), simulate_data(), method="ipw").estimate
    assert methods["Inverse probability weighting"] == pytest.approx(weighted)


def test_report_uses_standard_terms(full_report):
    for term in ("(ATE)", "95% confidence interval", "adjustment set", "propensity score", "400 observations"):
        assert term in get_text(full_report)


@pytest.mark.parametrize(
    ("extra_source", "options", "expected"),
    [
        ("", {"target": "treated"}, "the average treatment effect on the treated (ATT)"),
        ("", {"target": "untreated"}, "the average treatment effect on the untreated (ATU)"),
        ("", {"target": "overlap"}, "the average treatment effect in the overlap population (ATO)"),
        ("x <-> y", {"method": "iv"}, "the local average treatment effect (LATE)"),
        ("x -> y", {"holding": {"m": 0}}, "the controlled direct effect"),
    ],
)
def test_effect_names_its_estimand(extra_source, options, expected):
    assert f"Estimand: {expected}." in get_text(dw.estimate(build_diagram(extra_source), simulate_data(), **options))


def test_gives_a_reason_for_each_inclusion_and_exclusion(full_report):
    rows = {
        node: (is_adjusted, reason)
        for node, is_adjusted, reason in find_table(full_report, "in the adjustment set").rows
    }
    assert rows["c"] == ("yes", "common cause of x and y")
    for node, role in {"m": "mediator", "z": "instrument", "k": "descendant of y"}.items():
        assert rows[node][0] == "no"
        assert role in rows[node][1]


def test_lists_exactly_the_works_that_it_cites(full_report):
    text, _, bibliography = get_text(full_report).rpartition(" References ")
    cited = re.findall(r"\b(\w+(?: and \w+| et al\.)?) \(?((?:19|20)\d\d)[);]", text)
    citations = {f"{authors} {year}" for authors, year in cited}
    assert len(citations) > 8
    assert citations == {key for key, entry in REFERENCES.items() if entry[:60] in bibliography}


def test_html_has_no_external_resources_or_data_values(full_report):
    page = full_report.files("report.html")["report.html"].decode()
    assert re.findall(r'(?:src|href)="(?!data:)', page) == []
    assert not re.search(r"<script|<link|@import|url\(", page)
    cells = simulate_data().select("c", "m", "y", "k").to_numpy().ravel()
    assert not [cell for cell in cells if f"{abs(cell):.9f}"[:8] in page]


def test_no_category_or_bad_cell_is_quoted():
    people = simulate_data().with_columns(c=pl.Series(["Ann Lee", "Bo Chan"] * 200))
    report = dw.report(build_diagram(), people, formula="y ~ x")
    assert "effect" in report.results
    assert "Ann Lee" not in get_text(report)
    report = dw.report(build_diagram(), simulate_data().with_columns(c=pl.Series(["Ann Lee", *map(str, range(399))])))
    assert "not a number" in report.missing["estimate"]
    assert "Ann Lee" not in get_text(report) + json.dumps(report.to_dict())


@pytest.mark.parametrize("method", [None, "stratify"])
def test_a_note_on_overlap_names_no_person(method):
    people = simulate_data().with_columns(c=pl.Series([f"Person{n // 4}" for n in range(400)]))
    report = dw.report(build_diagram(), people, method=method)
    assert "c = …" in get_text(report)
    assert "Person" not in get_text(report) + str(report.missing)


def test_failed_section_reports_its_error_and_others_remain():
    report = dw.report(build_diagram(), simulate_data().drop("c"), formula="y ~ x + stranger")
    assert "no column 'c'" in report.missing["estimate"]
    assert "stranger" in report.missing["audit"]
    assert "Not computed (estimate). This query needs c" in get_text(report)
    assert {"Causal diagram", "Identification and adjustment set"} <= set(get_headings(report))
    assert "We estimate" not in report.methods


def test_report_without_data_is_a_plan():
    report = dw.report(build_diagram(), method="ipw", scale="ratio", target="treated")
    assert "Planned analysis" in get_headings(report)
    assert "Estimate" not in get_headings(report)
    assert report.checksum is None
    assert "E[Y(a) | X = a] / E[Y(b) | X = a]" in get_text(report)
    assert "by inverse probability weighting" in report.methods
    assert len(find_table(report, "to be tested").rows) == len(dw.independencies(build_diagram()).shown)


@pytest.mark.parametrize("data", [None, simulate_data()], ids=["plan", "data"])
@pytest.mark.parametrize(
    ("extra_source", "options", "expected"),
    [
        ("", {"controls": ["c", "m"]}, "controlling for c and m does not identify it"),
        ("x <-> y", {}, "the front-door formula (Pearl 1995)"),
        ("x <-> y x -> y", {}, "do not identify it"),
        ("x <-> y x -> y", {"method": "iv"}, "among compliers (LATE). We estimate it by two-stage"),
        ("x -> y", {"holding": {"m": 0}}, "holding m fixed, in the whole population"),
    ],
)
def test_the_methods_paragraph_claims_only_what_was_done(extra_source, options, expected, data):
    report = dw.report(build_diagram(extra_source), data, **options)
    assert expected in report.methods
    assert report.results.keys() & {"effect"} or "observations" not in report.methods


def test_case_control_sample_gives_an_odds_ratio():
    data = simulate_data().drop("k").with_columns(y=pl.col("y") > 1)
    report = dw.report(build_diagram("k [selected]"), data)
    assert report.results["effect"].scale == "odds-ratio"
    assert "Prentice and Pyke" in report.methods


def test_an_effect_that_is_not_identified_gets_bounds():
    report = dw.report(build_diagram("x <-> y x -> y"), simulate_data().with_columns(y=pl.col("y") > 1))
    assert list(report.missing) == ["estimate"]
    assert report.results["bounds"].high - report.results["bounds"].low == pytest.approx(1)


def test_a_continuous_exposure_gets_a_slope_and_a_curve():
    report = dw.report(build_diagram(), simulate_data(), "m", "y")
    assert "The estimand is the average slope:" in get_text(report)
    assert any("Dose-response" in p.caption for p in describe(report) if isinstance(p, Figure))


@pytest.mark.parametrize(
    ("diagram", "part"),
    [
        (LAGGED, "identification"),
        (dw.parse_diagram("a -> b -> c"), "identification"),
        (build_random_diagram(3, 301, 20), "picture"),
    ],
)
def test_a_diagram_without_a_question_or_a_picture_still_has_a_report(diagram, part):
    report = dw.report(diagram)
    assert part in report.missing
    assert find_table(report, "The arrows").rows


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metod": "ipw"}, "Did you mean 'method'"),
        ({"method": "guess"}, "method must be"),
        ({"exposure": "nobody"}, "no variable 'nobody'"),
        ({"formula": "y ~ ("}, "y ~"),
        ({"reading": {"sheet": "a"}}, "needs data"),
        ({"path": "report.odt"}, "suffix must be"),
    ],
)
def test_invalid_request_raises(options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.report(build_diagram(), **options)


def test_the_command_in_a_report_writes_the_same_bytes(examples, capsys):
    options = ["--contrast", "PN", "open", "--no-flexible", "--missing=-9", "--title", "It's $5"]
    options += ["--formula", "success ~ surgery", "--rival", "kidney-stones.dag"]
    assert main(["report", *KIDNEY, *options, "-o", "first.html", "--json"]) == 0
    output = json.loads(capsys.readouterr().out)
    assert output["results"]["effect"]["estimate"] == pytest.approx(0.0537, abs=1e-4)
    assert output["checksum"] == hashlib.sha256(Path(KIDNEY[1]).read_bytes()).hexdigest()
    Path("rival-kidney-stones.dag").write_text(Path(KIDNEY[0]).read_text())
    assert main(shlex.split(output["command"].replace("\\\n", ""))[1:]) == 0
    assert Path("report.html").read_bytes() == Path("first.html").read_bytes()
    assert str(examples) not in Path("report.html").read_text()


def test_command_validates_inputs_and_lists_missing_sections(examples, capsys):
    Path("study.md").write_text(Path(KIDNEY[0]).read_text())
    assert main(["report", "study.md", "-o", "study.md"]) == 2
    assert main(["report", KIDNEY[0], "absent.csv", "-o", "report.md"]) == 2
    assert main(["report", KIDNEY[0], "nhefs.csv", "-o", "report.md"]) == 0
    assert "Not computed (estimate)" in capsys.readouterr().out


def test_names_are_escaped_in_html_and_markdown(markup_report):
    assert markup_report.missing == {}
    page = markup_report.files("r.html")["r.html"].decode()
    assert "<script" not in page
    assert all(name in unescape(page) for name in MARKUP_NAMES)
    *figures, markdown = (content.decode() for content in markup_report.files("r.md").values())
    page = MarkdownIt().enable("table").render(markdown)
    assert "<script" not in "".join([page, *figures])
    assert all(name in unescape(page) for name in MARKUP_NAMES)


def test_names_are_escaped_in_word(markup_report, tmp_path):
    markup_report.save(tmp_path / "r.docx")
    with zipfile.ZipFile(tmp_path / "r.docx") as archive:
        text = unescape(re.sub("<[^>]+>", "", archive.read("word/document.xml").decode()))
    assert all(name in text for name in MARKUP_NAMES)


@pytest.mark.parametrize("suffix", [".pdf", ".tex"])
def test_names_are_escaped_in_pdf(markup_report, tmp_path, suffix):
    markup_report.save(path := tmp_path / f"r{suffix}")
    text = programs.compile_latex(path) if suffix == ".tex" else programs.extract_pdf_text(path)
    assert all(name in text for name in MARKUP_NAMES)
