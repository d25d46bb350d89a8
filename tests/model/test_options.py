"""One table says which options go together. The checks, the manual and these tests all read it."""

import pytest
from helpers import ROOT, people

import fairstats as fs
from fairstats.model import options
from fairstats.model.options import CONFLICTS

RATIO = fs.ImpactRatio(0.8)
DECISION = {"select": 0.5, "favourable": "high"}
MULTINOMIAL = {"function": fs.fair_glm, "response": "job", "family": "multinomial"}
COX = {"function": fs.fair_path, "response": "Surv(hours, hired)", "family": "cox"}
TREES = {"function": fs.fair_boost, "response": "hired"}
# The arguments that give a call each feature.
EXAMPLES = {
    options.KERNEL: {"kernel": "rff"},
    options.RIDGE: {"ridge": 1},
    options.SIGNS: {"signs": {"x1": "+"}},
    options.BOUNDS: {"bounds": fs.MeanGap(1)},
    options.SELECT: DECISION,
    options.THRESHOLD: {"threshold": 0.5, "favourable": "high"},
    options.FAVOURABLE: {"favourable": "high"},
    options.REFERENCE: {"reference": {"sex": "m"}},
    options.LEGITIMATE: {"legitimate": "x2"},
    options.CONFIDENCE: {"confidence": 0.9},
    options.OFFSET: {"offset": "x2"},
    options.EXPOSURE: {"function": fs.fair_glm, "response": "hired", "exposure": "hours"},
    options.SDP: {"method": "sdp"},
    options.CRITERION: {"criterion": "equalized_odds"},
    options.INDIVIDUAL: {"criterion": "individual"},
    options.SOME_ROWS: {"criterion": "equal_opportunity"},
    options.COV_TYPE: {"cov_type": "HC0"},
    options.CLASSICAL: {"cov_type": "classical"},
    options.LEVERAGE: {"cov_type": "HC3"},
    options.CLUSTER: {"cluster": "firm"},
    options.TWO_WAYS: {"cluster": "firm + claims"},
    options.ON_DECISION: {"bounds": RATIO},
    options.CUSTOM: {"bounds": fs.CustomBound(1, max)},
    options.NO_DECISION: {},
    options.NO_EPS: {"bounds": fs.MeanGap(1)},
    options.MORE_THAN_A_COD: {"signs": {"x1": "+"}},
    options.ABSORBED: {"bar": " | claims"},
    options.TREES: TREES,
    options.UNBOUNDED_TREES: TREES,
    options.CV: {"function": fs.fair_cv},
    options.CV_WITHOUT_DECISIONS: {"function": fs.fair_cv},
    options.CV_WITHOUT_GROUPS: {"function": fs.fair_cv},
    options.LEAST_SQUARES: {"function": fs.fair_path},
    options.OTHER_LINK: {},
    options.NOT_SIMPLE: {"function": fs.fair_glm, "response": "claims", "family": "negative_binomial"},
    options.LABELS: MULTINOMIAL,
    options.MULTINOMIAL: MULTINOMIAL,
    options.COX: COX,
    options.COX_WITH_MORE: COX | {"legitimate": "x2"},
}


@pytest.mark.parametrize("conflict", CONFLICTS, ids=lambda conflict: f"{conflict.first.name}, {conflict.second.name}")
def test_each_conflict_is_refused_with_its_reason(conflict, new_parts):
    arguments = EXAMPLES[conflict.first] | EXAMPLES[conflict.second]
    function = arguments.pop("function", fs.fair_ols)
    formula = f"{arguments.pop('response', 'y')} ~ x1 + x3{arguments.pop('bar', '')}"
    with pytest.raises(fs.InputError) as caught:
        function(formula, people(), sensitive="sex", **arguments)
    assert str(caught.value) == f"{conflict.first.name} cannot go with {conflict.second.name}. {conflict.reason}"


def as_code(name):
    """A feature's name, with its arguments in backticks."""
    parts = getattr(name, "parts", [name])
    return "".join(part if isinstance(part, str) else f"`{str(part).removesuffix('=')}`" for part in parts)


def manuals_table():
    refused = {}
    for conflict in CONFLICTS:
        first = as_code(conflict.first.name)
        refused.setdefault(as_code(conflict.second.name), []).append(first.replace("A ", "a ", 1))
    return "".join(f"| {second[0].upper()}{second[1:]} | {', '.join(firsts)} |\n" for second, firsts in refused.items())


def test_the_manual_shows_the_table():
    assert f"|---|---|\n{manuals_table()}\n" in (ROOT / "docs/pages/choosing.md").read_text("utf-8") + "\n"
