"""The first promise: the programs in a released manual still run, once the changelog's upgrade steps are applied."""

import json

import pytest
from helpers import ROOT
from released.pin import HERE

pytestmark = pytest.mark.usefixtures("quick_probes")

# For each release and page, the edits that it needs, each with the changelog's words for that step.
UPGRADES = {
    ("fb86163", "audits.md"): [
        (
            'sensitive="gender + ethnicity").local_law_144()',
            'sensitive="gender + ethnicity", favourable="high").local_law_144()',
            'Pass `favourable="high"` (`--favourable high`) where you relied on that',
        )
    ],
    ("fb86163", "bounds.md"): [
        (
            'print(plain.predict(wages.drop(columns="gender"), neutral=True)',
            'print(plain.predict(wages.drop(columns="gender"))',
            "Fit with `blind=False`, or leave out `neutral=True`",
        )
    ],
}
EXAMPLES = {
    (path.parent.name, page): code
    for path in sorted(HERE.glob("*/manual.json"))
    for page, code in json.loads(path.read_text("utf-8")).items()
}


@pytest.mark.parametrize("example", EXAMPLES, ids="/".join)
@pytest.mark.end_to_end
def test_a_released_example_runs(example, tmp_path, monkeypatch, capsys):
    code = EXAMPLES[example]
    for before, after, step in UPGRADES.get(example, []):
        assert step in (ROOT / "CHANGELOG.md").read_text("utf-8")
        assert code.count(before) == 1
        code = code.replace(before, after)
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out
