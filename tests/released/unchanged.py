"""Shows that a change to the code moved no result: every figure and sentence, over many combinations of options.

    python tests/released/unchanged.py record FOLDER [JOB ...]     with the code as it was
    python tests/released/unchanged.py compare FOLDER [JOB ...]    with the code as it is

Each machine rounds in its own way, so the record is made afresh and is not kept. It uses the public interface alone.
"""

import contextlib
import dataclasses
import difflib
import inspect
import io
import itertools
import json
import re
import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd

import fairstats as fs
from fairstats.cli import main

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers import people
from released.pin import MODELS

TOLERANCE = 1e-10
# These tell how a solver got there, to within its own rounding.
SOLVER_NOISE = ("gap", "program_gap", "rank_ratio", "program_distance")
SCRATCH = Path(tempfile.mkdtemp())


def simulated(n, seed):
    rows, rng = people(n, seed), np.random.default_rng(seed)
    return rows.assign(
        grade=np.digitize(rows.y, [-0.5, 1]),
        time=np.ceil(10 * rng.exponential(np.exp(-0.4 * rows.y))) / 10,
        visits=rng.poisson(rows.hours * rng.gamma(2, np.exp(0.4 * rows.y))),
        copies=rng.integers(1, 4, n),
        chance=0.6 * (rows.sex == "f") + rng.uniform(0, 0.4, n),
        race=rng.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2]),
        site=rng.integers(12, size=n),
        pay=np.exp(10 + 0.15 * rows.y),
        bonus=rng.exponential(900, n) * (rng.random(n) < 0.6),
        score=rows.y + rng.normal(size=n),
    )


ROWS, NEW = simulated(600, 1), simulated(300, 2)


def plain(value):
    """As numbers, text, lists and dicts."""
    if isinstance(value, pd.DataFrame):
        return {"index": list(map(str, value.index)), **{str(name): plain(list(value[name])) for name in value}}
    if isinstance(value, pd.Series):
        return plain(value.to_frame("values"))
    if isinstance(value, fs.Certificate):
        return {name: plain(field) for name, field in dataclasses.asdict(value).items() if name not in SOLVER_NOISE}
    if isinstance(value, dict):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)]
    if isinstance(value, int | float | np.number | np.bool_):
        return float(value)
    return re.sub(r"\d\.\de-(0[6-9]|[1-9]\d)", "(tiny)", str(value)).replace(str(SCRATCH), "")


def attempt(compute):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = plain(compute())
        except (fs.FairstatsError, AttributeError) as error:
            value = f"{type(error).__name__}: {error}"
    return {"value": value, "warnings": [str(w.message) for w in caught if w.category is fs.FairstatsWarning]}


def properties(result):
    """Each public property, and the summary."""
    names = [name for name, member in inspect.getmembers(type(result)) if inspect.isdatadescriptor(member)]
    figures = {name: attempt(lambda name=name: getattr(result, name)) for name in names if not name.startswith("_")}
    return figures | {"summary": attempt(lambda: str(result))}


def report(result, *arguments, **options):
    """Its text, without its pictures and its last lines, which have the date."""
    page = result.report(SCRATCH / "report.html", *arguments, **options).read_text("utf-8")
    page = re.sub(r"<svg.*?</svg>|<footer.*?</footer>|data:image[^\"]*", "", page, flags=re.DOTALL)
    return re.sub(r"\d{4}-\d\d-\d\d[ T\d:]*", "", page)


def everything(fit, reported=False):
    figures = properties(fit)
    if isinstance(fit, fs.PCAResults):
        figures["transform"] = attempt(lambda: fit.transform(NEW))
        return figures | ({"report": attempt(lambda: report(fit))} if reported else {})
    direction = {} if fit.cutoff is not None else {"favourable": 2 if isinstance(fit, fs.ClassResults) else "high"}
    figures["predict"] = attempt(lambda: fit.predict(NEW))
    if reported:
        figures |= {
            "neutral": attempt(lambda: fit.predict(NEW, neutral=True)),
            "reasons": attempt(lambda: fit.reasons(NEW, **direction)),
            "contributions": attempt(lambda: fit.contributions(NEW)),
            "drivers": attempt(fit.drivers),
            "intervals": attempt(lambda: fit.get_prediction(NEW).summary_frame()),
            "margins": attempt(lambda: fit.get_margeff(dummy=True).summary_frame()),
            "terms": attempt(lambda: fit.wald_test_terms().table),
            "audit": attempt(lambda: properties(fit.audit(NEW, **direction))),
            "loaded": attempt(lambda: str(fs.load(fit.save(SCRATCH / "model", reveal=True), trusted=True))),
        }
    if reported == "with pictures":
        figures["report"] = attempt(lambda: report(fit, **direction))
    return figures


def combinations(*choices):
    for chosen in itertools.product(*choices):
        options = {name: value for choice in chosen for name, value in choice.items()}
        yield ", ".join(f"{name}={value!r}" for name, value in options.items()), options


LIMITS = [
    {"eps": 0}, {"eps": 0.02}, {"eps": 0.6}, {"eps": {"sex": 0.01, "age": 0.003}}, {"eps": 0.02, "legitimate": "job"},
    {"eps": 0.02, "legitimate": "hours"}, {"eps": 0.02, "signs": {"x2": "-"}},
    {"eps": 0.01, "criterion": "equalized_odds"}, {"eps": 0.02, "reference": {"sex": "m"}},
]  # fmt: skip
DECISIONS = [
    {"bounds": fs.MeanGap(0.1)},
    {"bounds": fs.ImpactRatio(0.9), "select": 0.4, "favourable": "high"},
    {"bounds": fs.RateGap(0.05), "threshold": 0.4, "favourable": "high", "eps": 0.01},
    {"eps": 0.01, "select": 0.4, "favourable": "high"},
]
ROLES = [{}, {"weights": "w", "cluster": "site"}, {"counts": "copies", "ridge": 5}]


def regression():
    both, formula = {"sensitive": "sex + age"}, "~ x1 + x2 + x3 + job"
    for function, response in ((fs.fair_ols, "y"), (fs.fair_glm, "hired")):

        def fit(options, function=function, response=response):
            return everything(function(f"{response} {formula}", ROWS, **both | options))

        cases = [
            *combinations(LIMITS, [{}, {"blind": True}], ROLES),
            *combinations(DECISIONS, [{"sensitive": "sex"}], ROLES[:2]),
            *combinations(LIMITS[:2], [{"cov_type": "HC3"}, {"cov_type": "classical"}, {"cluster": "site + firm"}]),
            *combinations(LIMITS[:2], [{"method": "sdp"}, {"method": "exact"}, {"missing": "keep"}]),
            *combinations(LIMITS[1:4:2], [{"confidence": 0.6}], [{}, {"blind": False, "cluster": "firm"}]),
        ]
        for name, options in cases:
            yield f"{response}: {name}", lambda options=options, fit=fit: fit(options)
    families = {"poisson": "claims", "negative_binomial": "visits", "ordinal": "grade", "multinomial": "C(grade)"}
    for (family, response), (name, options) in itertools.product(families.items(), combinations(LIMITS[:4], ROLES[:2])):
        call = {"formula": f"{response} {formula}", "data": ROWS, "family": family, **both, **options}
        yield f"{family}: {name}", lambda call=call: everything(fs.fair_glm(**call))
    for name, options in combinations(LIMITS[:4], ROLES[:2]):
        call = {"formula": f"Surv(time, hours > 0.8) {formula}", "data": ROWS, **both, **options}
        yield f"cox: {name}", lambda call=call: everything(fs.fair_cox(**call))
    many = simulated(60_000, 3)
    for name, options in combinations([*LIMITS[:4], LIMITS[7]]):
        yield f"many: {name}", lambda o=options: fs.fair_ols(f"y {formula}", many, **both, **o).tidy()


def pinned_models(wanted):
    pictured = ("linear", "impact-ratio", "multinomial", "cox", "boosted", "pca", "pca-blind")
    for name, fit in MODELS.items():
        if wanted(name):
            yield name, lambda name=name, fit=fit: everything(fit(ROWS), "with pictures" if name in pictured else True)


def results():
    yield from pinned_models(lambda name: not name.startswith(("pca", "boosted")))
    yield "table", lambda: str(fs.model_table([MODELS[name](ROWS) for name in ("linear", "binomial", "cox")]))


def tuning():
    cases = [
        {}, {"blind": False, "ridge": 2}, {"blind": True}, {"eps": {"sex": [0.01, 0.1], "age": 0.02}},
        {"eps": [0.05, 0.1], "confidence": 0.6}, {"formula": "hired ~ x1 + x2 + x3", "family": "binomial"},
        {"sensitive": "sex", "bounds": fs.ImpactRatio([0.7, 0.9]), "select": 0.4, "favourable": "high"},
        {"formula": "C(grade) ~ x1 + x3", "family": "multinomial", "eps": [0.01, 1]},
        {"criterion": "equalized_odds", "weights": "w"},
    ]  # fmt: skip
    for name, options in combinations(cases):
        call = {"formula": "y ~ x1 + x2 + x3 + job", "data": ROWS, "sensitive": "sex + age", **options}
        favourable = 2 if call.get("family") == "multinomial" else "high"

        def path(call=call, favourable=favourable):
            path = fs.fair_path(**call, test=NEW)
            return properties(path) | {"audit": attempt(lambda: path.audit(favourable=favourable))}

        yield f"path: {name}", path
        yield f"cv: {name}", lambda call=call: properties(fs.fair_cv(**call, folds=3, progress=False))
    tuned = {"ridge": [0, 30], "eps": [0.01, 1], "progress": False}
    yield "tuned", lambda: properties(fs.fair_cv("y ~ x1 + x2 + job", ROWS, sensitive="sex", **tuned))


def boost():
    yield from pinned_models(lambda name: name.startswith("boosted"))
    cases = [{}, DECISIONS[0], DECISIONS[1] | {"confidence": 0.6, "cluster": "firm"}, DECISIONS[1] | {"weights": "w"}]
    for name, options in combinations(cases):
        call = {"sensitive": "sex", "params": {"num_leaves": 4, "learning_rate": 0.3}, "progress": False, **options}
        yield name, lambda call=call: everything(fs.fair_boost("hired ~ x1 + x2 + x3 + job", ROWS, **call))


def pca():
    yield from pinned_models(lambda name: name in ("pca", "pca-blind", "pca-kernel", "pca-minimax"))
    methods = [{}, {"eps": 0.02}, {"beta": 2}, {"blind": False, "eps": 0.01}, {"coding": "raw"}]
    for name, options in combinations(methods, [{}, {"scale": True, "weights": "w"}]):
        call = {"sensitive": "sex + age", "formula": "x1 + x2 + x3 + y + hours", "d": 2, **options}
        yield name, lambda call=call: everything(fs.fair_pca(ROWS, **call))


def audit():
    decisions = [
        {}, {"favourable": "high"}, {"select": 0.3, "favourable": "low", "outcome": "hired", "favourable_outcome": 0},
        {"threshold": 0, "favourable": "high", "outcome": "hired", "favourable_outcome": 1, "reference": {"sex": "m"}},
    ]  # fmt: skip
    adjustments = [{}, {"by": "job"}, {"controls": "x1 + job"}]
    roles = [{}, {"weights": "w", "cluster": "firm"}, {"counts": "copies"}]
    cases = [
        *combinations([{"sensitive": "sex + race + age"}], decisions[:1] + decisions[2:], adjustments, roles),
        *combinations([{"sensitive": fs.Probabilities("group", {"f": "chance"})}], decisions[:3], roles[:2]),
    ]
    for name, options in cases:
        yield name, lambda options=options: properties(fs.fair_audit(ROWS, prediction="score", **options))
    median = fs.fair_audit(ROWS, prediction="score", sensitive="sex + race", favourable="high")
    yield "report", lambda: report(median)
    yield "local law", lambda: properties(median.local_law_144(sex="sex", race="race"))


def pay():
    formulas = [{"formula": "np.log(pay) ~ x1 + x2 + job"}, {"formula": "pay ~ x1 | site"}]
    roles = [{}, {"weights": "w", "cov_type": "HC3"}, {"cluster": "site"}, {"cluster": "site + firm"}]
    for name, options in combinations(formulas, roles, [{"sensitive": "sex + race", "by": "job"}]):
        yield name, lambda options=options: properties(fs.fair_gap(data=ROWS, **options))
    gap = fs.fair_gap("np.log(pay) ~ x1 + job", ROWS, sensitive="sex", by="site", variable="bonus")
    rules = [{}, {"budget": 20_000}, {"target": 0.02, "cap": 0.2, "rule": "least_cost"}, {"rule": "uniform"}]
    for name, options in combinations(rules):
        yield f"raises: {name}", lambda options=options: properties(gap.raises(**options))
    yield "report", lambda: report(gap, plan=gap.raises())


def compare():
    plain_fit, bounded = (
        fs.fair_glm("hired ~ x1 + x2 + x3", ROWS, sensitive="sex", eps=eps, blind=True) for eps in (1, 0.01)
    )
    models, call = {"plain": plain_fit, "bounded": bounded, "score": "score"}, {"select": 0.4, "favourable": "high"}
    for name, options in combinations([{}, {"weights": "w", "cluster": "firm"}, {"sensitive": "sex + race"}]):
        yield name, lambda options=options: properties(fs.fair_compare(models, NEW, **call, **options))
    yield "report", lambda: report(fs.fair_compare(models, NEW, **call))

    def search():
        settings = {"params": {"num_leaves": 4, "learning_rate": 0.3}, "bounds": fs.ImpactRatio([0.8, 0.9])}
        settings |= {"sensitive": "sex", "incumbent": "score", "progress": False}
        result = fs.fair_search("hired ~ x1 + x2 + x3", simulated(1600, 4), **call, **settings)
        return properties(result) | {"report": attempt(lambda: report(result))}

    yield "search", search


def cli():
    data, model = SCRATCH / "rows.csv", SCRATCH / "fit.fairstats"
    ROWS.to_csv(data, index=False)
    commands = [
        ["ols", "y ~ x1 + x2", str(data), "--sensitive", "sex", "--eps", "0.01", "--save", str(model)],
        ["audit", str(data), "--prediction", "score", "--sensitive", "sex + race", "--favourable", "high"],
        ["gap", "np.log(pay) ~ x1", str(data), "--sensitive", "sex"],
        *([name, "--help"] for name in ("ols", "glm", "cox", "boost", "pca", "audit", "compare", "search", "gap")),
    ]

    def run(arguments):
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
            try:
                status = main(arguments)
            except SystemExit as stopped:
                status = stopped.code
        return [status, out.getvalue()]

    for arguments in commands:
        yield " ".join(plain(arguments)), lambda arguments=arguments: run(arguments)


JOBS = {job.__name__: job for job in (regression, results, tuning, boost, pca, audit, pay, compare, cli)}


def _rounded(text):
    """A number that is a label, such as a path's limit, is shown with all of its digits."""
    return re.sub(r"\d+\.\d{12,}(e-\d+)?", lambda number: f"{float(number[0]):.9g}", str(text))


def differences(then, now, where=""):
    """Numbers are compared on the scale of the largest in their column, or of 1."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name in dict.fromkeys([*then, *now]):
            yield from differences(then.get(name, "(absent)"), now.get(name, "(absent)"), f"{where} / {name}")
    elif isinstance(then, float) and isinstance(now, float):
        yield from differences([then], [now], where)
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        if not all(isinstance(item, float) for item in then + now):
            for position, pair in enumerate(zip(then, now, strict=True)):
                yield from differences(*pair, f"{where}[{position}]")
            return
        scale = np.abs(then)[np.isfinite(then)].max(initial=1.0)
        if not (close := np.isclose(now, then, 0, TOLERANCE * scale, equal_nan=True)).all():
            first = int(close.argmin())
            yield f"{where}[{first}]: {then[first]!r} became {now[first]!r}"
    elif then != now and _rounded(then) != _rounded(now):
        lines = difflib.unified_diff(str(then).splitlines(), str(now).splitlines(), n=0, lineterm="")
        yield "\n    ".join([where, *[line[:200] for line in lines if line[:2] not in ("--", "++", "@@")][:4]])


def run(action, folder, jobs):
    matplotlib.use("agg")
    warnings.simplefilter("ignore", fs.FairstatsWarning)
    folder.mkdir(exist_ok=True)
    moved = 0
    for job in jobs or JOBS:
        figures, path = {name: attempt(compute) for name, compute in JOBS[job]()}, folder / f"{job}.json"
        if action == "record":
            path.write_text(json.dumps(figures))
            print(f"{job}: {len(figures)} cases recorded")
            continue
        recorded = json.loads(path.read_text())
        changed = {name: list(differences(recorded[name], figures[name])) for name in figures}
        changed = {name: lines for name, lines in changed.items() if lines}
        for name, lines in changed.items():
            print(f"{job}: {name}: {len(lines)} moved", *lines[:3], sep="\n  ")
        print(f"{job}: {len(changed)} of {len(figures)} cases moved")
        moved += len(changed)
    return moved


if __name__ == "__main__":
    sys.exit(run(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]) > 0)
