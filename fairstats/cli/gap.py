"""`fairstats gap`."""

from __future__ import annotations

import argparse
from typing import Any

import pandas as pd

from fairstats.cli import bounds
from fairstats.cli.arguments import given, intersections_of, sensitive_of, training_table
from fairstats.cli.output import Output, flagged, text_of
from fairstats.cli.reading import read_table
from fairstats.errors import InputError
from fairstats.pay.fair_gap import fair_gap
from fairstats.pay.results import GapResults

_ANALYSIS = ("by", "variable", "weights", "cluster", "limit", "tolerance", "min_size", "cov_type", "level")
_PLAN = ("target", "budget", "cap", "rule", "eligible", "groups", "anyone", "measure")


def settle_formula(flags: argparse.Namespace) -> None:
    """It may come after the file, or before it as for the other commands."""
    if flags.second is not None and flags.formula is None:
        before = "~" in flags.file[1:] and "~" not in flags.second[1:]
        flags.file, flags.formula = (flags.second, flags.file) if before else (flags.file, flags.second)
    elif flags.second is not None or flags.formula is None:
        raise InputError('Give one formula after the file, as in "log(pay) ~ grade + tenure".')


def _analyse(formula: str, table: pd.DataFrame, arguments: dict[str, Any]) -> GapResults:
    # In a function of its own, because a formula can see its caller's variables.
    return fair_gap(formula, table, **arguments)


def run_gap(flags: argparse.Namespace) -> Output:
    asked = given(flags, *_PLAN)
    if asked and flags.target is None and flags.budget is None:
        raise InputError(f"--{next(iter(asked))} is for a plan of raises, so it needs --target or --budget.")
    if flags.identify and not flags.output:
        raise InputError("--identify names people in the workbook, so it needs --output.")
    table = training_table(flags)
    arguments = (
        given(flags, *_ANALYSIS)
        | intersections_of(flags)
        | {flag: bounds.mapping(flags, flag) for flag in ("reference", "bins")}
    )
    gap = _analyse(flags.formula, table, arguments | {"sensitive": sensitive_of(flags, table)})
    if flags.cap == "none":
        asked["cap"] = None
    plan = gap.raises(**asked) if asked else None
    if flags.report:
        gap.report(flags.report, plan=plan, **given(flags, "title"))
    if flags.output:
        names = read_table(flags, verbatim=True).get(flags.identify) if flags.identify else None  # 007 stays 007
        gap.to_excel(flags.output, plan=plan, identify=flags.identify if names is None else names)
    figures = {
        name: getattr(gap, name) for name in ("nobs", "findings", "gaps", "decomposition", "quartiles", "excluded")
    }
    past = flagged(gap.gaps, gap.gaps["verdict"] == "exceeds")
    if flags.by:
        figures["categories"], past = gap.categories, past + flagged(gap.categories, gap.categories["flag"])
    figures |= {} if plan is None else {"cost": plan.cost, "gaps_after": plan.after.gaps}
    return Output(text_of(gap, plan), figures, past)
