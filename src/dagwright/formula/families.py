"""The family of a generalised linear model, from its distribution and link."""

_GLM_MODELS = {
    ("gaussian", "identity"): "linear",
    ("binomial", "logit"): "logit",
    ("binomial", "probit"): "probit",
    ("binomial", "cloglog"): "cloglog",
    ("poisson", "log"): "poisson",
}
_CANONICAL_LINKS = {"gaussian": "identity", "binomial": "logit", "poisson": "log"}


def get_glm_family(distribution: str, link: str = "") -> str:
    """Return the family's name. A combination that cannot be fitted is described, so that a fit can reject it."""
    link = link or _CANONICAL_LINKS.get(distribution, "")
    return _GLM_MODELS.get((distribution, link), f"{distribution} with {link} link" if link else distribution)
