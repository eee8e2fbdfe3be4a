"""Pictures in each format, from Python, notebooks and the command line."""

import io
import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from PIL import Image

import dagwright as dw
from dagwright.cli.app import main
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.present.display import to_bundle
from dagwright.present.drawing.styles import ROLE_NAMES, STYLES, VERMILLION
from dagwright.present.formats import typst
from tests.present.diagrams import ALL_ROLES, LAGGED, build_random_diagram
from tests.present.programs import compile_latex, extract_pdf_text, require_chinese_font
from tests.present.samples import SPECIAL_STRINGS

TEXT = "dag { x [exposure] y [outcome] c -> {x y} x -> y }"
FORK = dw.parse_diagram(TEXT)


def get_svg_texts(picture):
    texts = ElementTree.fromstring(picture.svg()).iter("{http://www.w3.org/2000/svg}text")
    return [text.text for text in texts]


def build_labelled_diagram(names):
    attributes = {name: {"pos": f"{n % 3},{n // 3}"} for n, name in enumerate(names)}
    return Diagram(attributes, {Edge(names[0], "->", names[1]): {"label": names[1]}})


def test_adjustment_removes_the_biasing_path_and_its_legend_entry():
    unadjusted, adjusted = dw.draw(FORK), dw.draw(FORK, controls="c")
    assert VERMILLION in unadjusted.svg()
    assert "open biasing path" in get_svg_texts(unadjusted)
    assert VERMILLION not in adjusted.svg()
    assert get_svg_texts(adjusted)[3:] == ["exposure", "outcome", "controlled for", "causal path"]


def test_plain_style_is_black_on_white():
    picture = dw.draw(ALL_ROLES, style="plain")
    elements = list(ElementTree.fromstring(picture.svg()).iter())
    colours = {element.get(attribute) for element in elements for attribute in ("fill", "stroke")}
    assert colours <= {None, "none", "#fff", "#ffffff", "#000000"}
    assert "exposure" not in get_svg_texts(picture)
    assert "statin use" in get_svg_texts(picture)


@pytest.mark.parametrize("style", STYLES)
def test_roles_differ_without_colour(style):
    def get_outline(role):
        diagram = Diagram({"a": {role: "1", "pos": "0,0"}}, {})
        held = "a" if role == "held" else ()
        svg = dw.draw(diagram, holding=held, style=style, legend=False).svg()
        group = ElementTree.fromstring(svg)[-1]
        return str([(m.tag, m.get("d", "").count(","), m.get("stroke-dasharray")) for m in group])

    assert len({get_outline(role) for role in [*ROLE_NAMES, "other"]}) == len(ROLE_NAMES) + 1


def test_lagged_arrows_are_labelled():
    assert {"lag 1", "lag 2", "lagged effect"} <= set(get_svg_texts(dw.draw(LAGGED, controls="poverty")))


def test_special_characters_are_escaped_in_svg():
    picture = dw.draw(build_labelled_diagram(SPECIAL_STRINGS))
    assert all(name in " ".join(get_svg_texts(picture)) for name in SPECIAL_STRINGS)
    assert "<script" not in picture._repr_html_()


def test_png_and_pdf_keep_labels_on_a_machine_without_fonts(tmp_path, monkeypatch):
    fonts = typst._load_fonts(system=False)
    monkeypatch.setattr(typst, "_load_fonts", lambda: fonts)
    picture = dw.draw(build_labelled_diagram(["βeta", "Доход"]), tmp_path / "a.pdf", style="plain")
    image = Image.open(io.BytesIO(picture.png()))
    assert image.info["dpi"] == pytest.approx((300, 300), abs=0.1)
    assert image.convert("L").crop((0, 0, 150, image.height)).getextrema()[0] < 50
    with pytest.raises(dw.DagwrightError, match=r"No font .*\(U\+6559\)"):
        dw.draw(build_labelled_diagram(["教", "b"]), tmp_path / "b.png")
    assert not (tmp_path / "b.png").exists()
    assert "Доход" in extract_pdf_text(tmp_path / "a.pdf")


def test_tikz_compiles_alone_and_as_an_input(tmp_path):
    dw.draw(build_labelled_diagram(["50% & $x_1", "β → γ", "#let"]), tmp_path / "figure.tex")
    paper = tmp_path / "paper.tex"
    paper.write_text(
        r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern,tikz}"
        r"\begin{document}\input{figure} The end.\end{document}"
    )
    assert "50% & $x_1" in compile_latex(tmp_path / "figure.tex")
    assert all(text in compile_latex(paper) for text in ("#let", "The end."))


def test_tikz_sets_chinese(tmp_path):
    require_chinese_font()
    dw.draw(build_labelled_diagram(SPECIAL_STRINGS), tmp_path / "figure.tex")
    assert "教育水平" in compile_latex(tmp_path / "figure.tex", "xelatex")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "a.gif"}, "suffix must be"),
        ({"style": "fancy"}, "style must be"),
        ({"controls": "agee"}, "Did you mean 'age'"),
        ({"controls": "u"}, "latent"),
        ({"holding": "x"}, "cannot be both"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.draw(ALL_ROLES, **options)


def test_a_diagram_is_text_in_a_terminal_and_a_picture_in_a_notebook():
    assert dw.parse_diagram(repr(FORK)) == FORK
    assert "<svg" in FORK._repr_html_()
    assert to_bundle(FORK).keys() == {"text/html", "image/png"}


def test_a_diagram_that_cannot_be_drawn_displays_as_text(monkeypatch):
    assert "<svg" not in build_random_diagram(0, 150, 300)._repr_html_()
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    html = build_random_diagram(0, 20, 30)._repr_html_()
    assert "<pre>dag" in html
    assert "pip install" in html
    assert "<svg" in FORK._repr_html_()


def test_command_writes_files_svg_and_json(tmp_path, capsys):
    source = tmp_path / "a.dag"
    source.write_text(TEXT)
    assert main(["draw", str(source), "-o", str(tmp_path / "a.PNG"), "--controls", "c"]) == 0
    assert Image.open(tmp_path / "a.PNG").format == "PNG"
    assert main(["draw", str(source), "-o", str(source)]) == 2
    capsys.readouterr()
    assert main(["draw", str(source), "--json"]) == 0
    assert [edge["biasing"] for edge in json.loads(capsys.readouterr().out)["links"]] == [1, 1, 0]
    assert main(["draw", str(source)]) == 0
    assert capsys.readouterr().out == dw.draw(FORK).svg()


def test_the_picture_does_not_depend_on_the_hash_seed(tmp_path):
    dw.write_diagram(ALL_ROLES, source := tmp_path / "a.dag")
    command = [sys.executable, "-m", "dagwright", "draw", source]
    svg = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "5"}, text=True)
    assert svg == dw.draw(ALL_ROLES).svg()
