"""Coverage-guided fuzzing of the formula, Stata and script parsers. It needs atheris and is not run in CI.

python fuzz/formula.py formula -max_total_time=600
python fuzz/formula.py stata -max_total_time=600
python fuzz/formula.py do -max_total_time=600
python fuzz/formula.py R -max_total_time=600
"""

import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["dagwright"]):
    from dagwright.diagram.text.reading import parse_text
    from dagwright.errors import DagwrightError
    from dagwright.formula.specifications import read_models
    from dagwright.formula.stata.commands import parse_stata
    from dagwright.formula.wilkinson import parse_formula
    from dagwright.formula.write import regenerate_text
    from dagwright.reasoning.audit.audit import audit
    from dagwright.reasoning.audit.draft import write_draft_diagram

SEEDS = {
    "formula": [
        "log(y) ~ (a + b + c)^2 - a:b + a/d*e - 1 | f + g^h",
        "I(y > 0) ~ I(-x**2 + (g == 'a b') * 1e3 / np.sqrt(z) & !w | v <= TRUE) + 0",
        'y ~ poly(z, degree=2, raw=TRUE):C(k, Treatment(reference="a")) + i(g, ref=-2)',
        "`a b` ~ Q('é') + ns(w, df=4) + cr(v, 3, constraints='center') + relevel(factor(k), ref=1)",
        "p == 0 ~ i(t, z, ref=2) + offset(log(n)) + (1 + x | s) | g[t] + h[[u]] | d ~ z",
        "y ~ d + x | . - d + z",
    ],
    "stata": [
        "probit y x ib2.year c.a##c.a (u v)#c.w 2.k [pw=w], vce(cluster j) nolog",
        ". eststo m1: quietly reghdfe y i.(a b)##c.x /* z */ [fweight=n], absorb(a#i.b c) r",
        "xi: regress y ibn.g x /// more\n z [aw=w], noconstant cl(a b) vce(hc3) // end",
        'svy: ivreg2 D.y L(0/2).x a-d w* (e = z) ib(last).g if inlist(k, 1, 2) & s != "" in 1/9 [pw=1/p], small',
        "teffects aipw (y a) (t a b, probit), atet",
        "mixed y x || g: x, mle",
    ],
    "do": [
        "use a if k\nglobal c \"a b\"\nlocal n: word count $c\nforeach v of global c {\n gen l`v' = ln(`v') if w < .\n"
        " if `n' == 2 {\n reg y l`v' x`++n' if e(sample)\n }\n else continue, break\n}",
        "#delimit ;\nxtset i t;\npreserve;\ntab g, gen(d);\nrecode k (1/3 = 0) (else = .), gen(r);\n"
        "bys g: egen m = mean(x);\nxtreg y L.x d* r m, fe;\nrestore;\n#delimit cr\nrename (a b) (c e)\ndrop c-e",
        "program p\n args v\n forv i = 1(2)5 {\n reghdfe `v' x`i', a(g##c.t)\n }\nend\np y\nscalar s = 2^3\n"
        "levelsof g, l(l)\nwhile s < _N {\n keep if x > s\n}\nmerge 1:1 i using b\n"
        "collapse (mean) u=x\nivreg y (u = z)",
        'foreach v in a b {\n if regexm("`v\'", "^a") | r(N) continue\n sum x if k\n cap gen c = x - r(mean)\n'
        " cap {\n mvdecode x, mv(8 9)\n }\n ritest x _b[x]: reg y c 1.g if t > td(1jan2000) | ym(u, w) < 3\n}\n"
        "export delimited using b\nimport delimited b\nmacro drop v*\nteffects ipwra (y a) (t a)",
    ],
    "R": [
        'd <- read.csv("a") %>% filter(k %in% 1:3) |> mutate(g = factor(g, levels = c("b", "a")), z = x - mean(x))\n'
        'for (v in c("a", "b")) lm(as.formula(paste(v, "~ g + scale(z)")), d[d$w > 0, ], weights = 1 / p)',
        "f <- function(v, ...) { if (is.na(v)) return(NULL); "
        "feols(c(y, u) ~ .[v] + l(x, 0:1) | sw(g, h) | e ~ z, d, ~j) }\n"
        'm <- lapply(list(a = "x"), f)\nd$x[d$x < 0] <- NA\n'
        'm <- glm(y ~ x, binomial("probit"), d)\nupdate(m, . ~ . + z)',
        "d[k > 1, u := case_when(a ~ 1, TRUE ~ 0)]\nwith(d, clogit(y ~ u + strata(s)))\n"
        "felm(y ~ x | g | (e ~ z) | j, d)\n"
        'plm(y ~ x, d, index = c("i", "t"))\n'
        'lm_robust(reformulate(sprintf("x%d", seq(1, 3)), "y"), d, fixed_effects = ~g)',
        'd <- mutate(d, across(c(a, b), ~ .x / 2), g = factor(g, 1:2, c("u", "v")))\nwrite.csv(d, "e.csv")\n'
        'e <- read.csv("e.csv", nrows = 5)\nfor (k in ks) { if (k > e$n) next; d <<- d[complete.cases(d$inc), ] }\n'
        "eval(parse(text = s))\nglmer(y ~ poly(x, 2) + (1 | g), d, binomial)",
    ],
}
PARSERS = {"formula": parse_formula, "stata": parse_stata}


def fuzz_parser(parse, content: bytes) -> None:
    """Only a DagwrightError may escape, and a parsed formula must round-trip through its text."""
    try:
        formula = parse(content.decode(errors="replace"))
    except DagwrightError:
        return
    if any(factor.reference_rule not in (None, "position") for term in formula.terms for factor in term):
        return  # A formula has no syntax for Stata's rules for a base level.
    try:
        reparsed = parse_formula(regenerate_text(formula).text, "fixed effects")
    except DagwrightError as error:
        if "more than" in str(error):  # the written form can exceed a limit that the input met
            return
        raise
    expected, actual = ((f.response, set(f.terms), f.intercept) for f in (formula, reparsed))
    assert actual == expected, (formula.text, reparsed.text)


def fuzz_script(path: Path, content: bytes) -> None:
    """Only a DagwrightError may escape from reading a script, drafting its diagram and auditing it."""
    path.write_text(content.decode(errors="replace"), encoding="utf-8")
    with suppress(DagwrightError):
        models = read_models(path)[:3]
        draft = write_draft_diagram([model.formula for model in models])
        for model_audit in audit(parse_text(draft), models):
            for term in model_audit.terms.values():
                assert all(repair.formula for repair in term.list_repairs())


if __name__ == "__main__":
    program, language, *options = sys.argv
    corpus = Path(tempfile.mkdtemp(prefix="dagwright-fuzz-"))
    for number, seed in enumerate(SEEDS[language]):
        (corpus / str(number)).write_text(seed, encoding="utf-8")
    arguments = [program, str(corpus), "-timeout=20", "-print_final_stats=1", *options]
    script_path = Path(tempfile.mkdtemp(prefix="dagwright-fuzz-")) / f"script.{language}"
    fuzz = partial(fuzz_parser, PARSERS[language]) if language in PARSERS else partial(fuzz_script, script_path)
    atheris.Setup(arguments, lambda content: fuzz(content))
    atheris.Fuzz()
