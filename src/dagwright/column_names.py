"""What a column's name says about its values."""

import re

_ID_PREFIXES = "case|person|subj|subject|hh|respondent|resp|patient|participant|record|serial|row|obs"
_ID_NAME_PATTERN = re.compile(
    rf"(?i:(?:^|[\W_]|^[pu])id$|^id[\W_]|^(?:{_ID_PREFIXES})[\W_]?(?:id|no|nr|num|number)$"
    r"|^(?:seqn|respondent|participant|rownames|unnamed: 0)$)|[a-z]I[Dd]$"
)
_INDIVIDUALS = (
    "person|individual|indiv|subject|subj|usubj|patient|pat|pt|participant|ppt|respondent|resp|volunteer|child"
    "|infant|woman|student|pupil|worker|employee|customer|client|user|member|player|athlete|donor|animal"
    "|mouse|rat|dog|cow|pig|chick|bird|firm|company|unit|panel"
)
_ROLES = "mother|teacher|doctor|physician|surgeon|nurse|provider|therapist|judge|rater|interviewer|household|family"
_GROUPS = (
    f"{_ROLES}|cluster|psu|hh|fam|couple|pair|twin|litter|school|classroom|hospital|clinic|practice|village|store"
    "|farm|herd|team"
)
_KEY_WORDS = "id|identifier|no|nr|num|number|code|key|name|index|idx"
_INDIVIDUAL_PATTERN = re.compile(
    rf"(?:{_KEY_WORDS})?(?:{_INDIVIDUALS})(?:{_KEY_WORDS})?|(?:[psu]|uu|study|record|case)?id(?:code|num|no)?"
    "|identifier|seqn|mrn|ssn|who|fullname|email"
)
_GROUP_PATTERN = re.compile(rf"(?:{_KEY_WORDS})?(?:{_GROUPS})(?:{_KEY_WORDS})?|nr")
_CATEGORY_PATTERN = re.compile(
    rf"(?:age|group|agegroup|category|type|level|stratum|block|region|state|province|area|zone|site)(?:{_KEY_WORDS})?"
)
_PANEL_UNIT_PATTERN = re.compile(
    rf"(?:state|county|country|city|region|province|district|municipality|court)?(?:{_KEY_WORDS}|fips?)?"
)
_CALENDAR_UNITS = "year|yr|quarter|qtr|month|week|wave|period"
_TIME_PATTERN = re.compile(
    rf"(?:{_CALENDAR_UNITS}|t|time|timepoint|day|date|visit|round|occasion|session)s?(?:{_KEY_WORDS})?"
)
_QUALIFIED_PERIOD_PATTERN = re.compile(rf".+(?:{_CALENDAR_UNITS})(?:{_KEY_WORDS})?")


def is_id_name(name: str) -> bool:
    """Whether `name` is that of a key, such as `case_id`, whose numbers are no measurements."""
    return bool(_ID_NAME_PATTERN.search(name))


def is_individual_name(name: str) -> bool:
    """Whether `name` suggests one value for each person, animal or firm, as `patient` and `SubjectID` do."""
    return bool(_INDIVIDUAL_PATTERN.fullmatch(_strip_separators(name)))


def is_unit_name(name: str) -> bool:
    """Whether `name` suggests an identifier of individuals, or of groups of them such as households."""
    return is_individual_name(name) or is_id_name(name) or bool(_GROUP_PATTERN.fullmatch(_strip_separators(name)))


def is_personal_name(name: str) -> bool:
    """Whether `name` suggests that each value refers to a person, as `patient`, `doctor` and `surname` do."""
    is_role = re.fullmatch(rf"(?:{_ROLES})(?:{_KEY_WORDS})?|(?:first|last|sur)?name", _strip_separators(name))
    return is_individual_name(name) or is_id_name(name) or bool(is_role)


def is_category_name(name: str) -> bool:
    return bool(_CATEGORY_PATTERN.fullmatch(_strip_separators(name)))


def is_time_name(name: str) -> bool:
    return bool(_TIME_PATTERN.fullmatch(_strip_separators(name)))


def is_panel_unit_name(name: str) -> bool:
    """Whether `name` suggests the units of a panel: individuals, groups of them, or jurisdictions."""
    return not is_period_name(name) and (
        is_unit_name(name) or bool(_PANEL_UNIT_PATTERN.fullmatch(_strip_separators(name)))
    )


def is_period_name(name: str) -> bool:
    """Whether `name` suggests the periods of a panel. Unlike `is_time_name`, it accepts a prefix, as in `fyear`."""
    last_word = re.split(r"[\W_]", name)[-1]
    is_qualified = bool(_QUALIFIED_PERIOD_PATTERN.fullmatch(_strip_separators(name)))
    return is_qualified or is_time_name(name) or is_time_name(last_word)


def _strip_separators(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
