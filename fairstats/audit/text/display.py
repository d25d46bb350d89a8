"""An audit's tables as they are shown."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from fairstats.audit.tables import WITH_ATTRIBUTES, AuditSetup, AuditTables, ModelContext
from fairstats.core.arrays import Array
from fairstats.render.blocks import Block, Table, decimals_for, p_value, percent, with_interval

THIS_MODEL = "this model"
MOST_STRATA_ROWS = 60


def comparison(found: AuditTables, context: ModelContext) -> pd.DataFrame:
    models = {THIS_MODEL: found, **context.baselines}
    table = pd.DataFrame([each.headline() for each in models.values()], index=pd.Index(list(models), name="model"))
    return table.drop(
        columns=[name for name in ("rmse", "accuracy", "delta_eo") if name in table and table[name].isna().all()]
    )


def side_by_side(found: AuditTables, context: ModelContext, column: str) -> pd.DataFrame:
    models = {THIS_MODEL: found, **context.baselines}
    return pd.DataFrame({name: each.groups[column].to_numpy() for name, each in models.items()}, found.groups.index)


def marks(groups: pd.DataFrame) -> Array:
    flagged = groups.get("flag", False)
    return np.select([groups["reference"], flagged, groups["small"]], ["reference", "FLAG", "small"], "")


def _rates(caption: str, groups: pd.DataFrame) -> Table:
    shown = {"n": groups["n"], "rate": groups["rate"], "impact ratio": with_interval(groups, "impact_ratio")}
    return Table(caption, pd.DataFrame(shown | {"": marks(groups)}, groups.index), {"rate": 3})


def _tests(groups: pd.DataFrame) -> Table:
    others = groups[~groups["reference"]]
    shown = {
        "selected": others["selected"],
        "shortfall": others["shortfall"],
        "odds ratio": with_interval(others, "odds_ratio"),
    }
    shown |= {"p-value": list(map(p_value, others["p_value"])), "adjusted p": list(map(p_value, others["p_adjusted"]))}
    caption = "Selections against the reference's. The adjusted p-value allows for the number of groups"
    return Table(caption, pd.DataFrame(shown, others.index), {"shortfall": 1})


def _later(setup: AuditSetup, found: AuditTables, digits: int) -> Iterator[Table]:
    """The tests, then what probabilities, strata and controls add."""
    groups = found.groups
    if not found.decides:
        if "adjusted_mean_diff" in groups and len(own := groups[~groups["reference"] & ~groups["small"]]):
            differences = pd.DataFrame({"mean difference": with_interval(own, "adjusted_mean_diff", digits)}, own.index)
            yield Table(f"Like with like: allowing for {setup.allowed_for}", differences)
        return
    if not groups["reference"].all():
        yield _tests(groups)
    if "impact_ratio_weighted" in groups:
        own = groups[groups["rate_weighted"].notna() & ~groups["reference"]]
        shown = {
            "by slope": with_interval(own, "impact_ratio"),
            "by weighting": with_interval(own, "impact_ratio_weighted"),
        }
        yield Table("Impact ratios of groups that are known by probabilities", pd.DataFrame(shown, own.index))
    if "adjusted_odds_ratio" in groups and len(own := groups[~groups["reference"] & ~groups["small"]]):
        shown = {
            "odds ratio": with_interval(own, "adjusted_odds_ratio"),
            "marginal effect": with_interval(own, "marginal_effect", 3),
        }
        shown["p-value"] = list(map(p_value, own["pooled_p_value"]))
        if "homogeneity_p_value" in own:
            shown["p that strata agree"] = list(map(p_value, own["homogeneity_p_value"]))
        if "adjusted_mean_diff" in own:
            shown["mean difference"] = with_interval(own, "adjusted_mean_diff", digits)
        yield Table(f"Like with like: allowing for {setup.allowed_for}", pd.DataFrame(shown, own.index))
    if (
        found.strata is not None
        and len(found.strata.present) * len(groups[found.of(setup.singles)]) <= MOST_STRATA_ROWS
    ):
        strata = found.strata.table
        yield _rates("Favourable rates in each stratum", strata[strata.index.isin(setup.singles, "attribute")])


def tables(setup: AuditSetup, found: AuditTables, context: ModelContext | None) -> list[Block]:
    groups, attributes, digits = found.groups, found.attributes, decimals_for(found.sd)

    def table(caption: str, columns: Mapping[str, object], **decimals: int) -> Table:
        return Table(caption, pd.DataFrame(columns, index=groups.index), decimals)

    blocks: list[Block] = [_rates("Favourable rates", groups)] if found.decides else []
    if setup.prediction.kind != "decisions":
        gaps = {"mean": groups["mean"], "difference": groups["mean_diff"]}
        gaps |= {"in percent": list(map(percent, np.expm1(groups["mean_diff"])))} if setup.logs else {}
        gaps["in SDs"] = with_interval(groups, "smd")
        gaps |= {"chance of scoring higher": with_interval(groups, "auc")} if "auc" in groups else {}
        if not found.decides:
            gaps = {"n": groups["n"], **gaps, "": marks(groups)}
        blocks.append(table("Predictions, against the reference", gaps, mean=digits, difference=digits))
    if "bias" in groups:
        own = decimals_for(max(found.rmse, 1e-6 * found.sd))
        errors = {"bias": with_interval(groups, "bias", own), "RMSE": groups["rmse"]}
        blocks.append(table("Errors (prediction less outcome)", errors, RMSE=own))
    if "tpr" in groups:
        shares = {"TPR": "tpr", "FPR": "fpr", "precision": "precision", "accuracy": "accuracy"}
        columns = {"positives": "positives", "negatives": "negatives", **shares}
        shown = {label: groups[name] for label, name in columns.items()}
        caption = "Decisions against outcomes (positive means favourable)"
        blocks.append(table(caption, shown, **dict.fromkeys(shares, 3)))
    overall = {"unknown": attributes["unknown"], "CoD": attributes["cod"], "correlation": attributes["correlation"]}
    if found.decides:
        overall["delta SP"] = with_interval(attributes, "delta_sp")
    if "tpr" in groups:
        overall["delta EO"] = with_interval(attributes, "delta_eo")
    blocks.append(Table("By attribute", pd.DataFrame(overall), {"CoD": 4, "correlation": 3}))
    if len(found.cutoffs):
        ranked = groups[found.of([each.name for each in found.groupings])]
        shares_favoured = found.cutoffs["overall_rate"].iloc[: len(found.cutoffs) // len(ranked)]
        by_group = found.cutoffs["impact_ratio"].to_numpy().reshape(len(ranked), -1)
        moved = pd.DataFrame(by_group, ranked.index, [f"{share:.0%}" for share in shares_favoured])
        moved = moved.loc[~ranked["small"].to_numpy(), ~moved.columns.duplicated()]
        blocks.append(Table("Impact ratio if this share of all rows were favoured", moved, dict.fromkeys(moved, 2)))
    if context and context.baselines:
        labels = {"rmse": "RMSE", "cod": "CoD", "smd": "worst SMD", "impact_ratio": "worst ratio"}
        labels |= {"delta_sp": "delta SP", "delta_eo": "delta EO"}
        beside = comparison(found, context).rename(columns=labels)
        blocks.append(
            Table(
                f"Beside plain {context.plain}",
                beside,
                {name: decimals_for(max(found.rmse, 1e-6 * found.sd)) + 1 if name == "RMSE" else 3 for name in beside},
            )
        )
    if context and context.baselines and found.decides:
        ratios = side_by_side(found, context, "impact_ratio")[~groups["small"].to_numpy()]
        ratios = ratios.rename(columns={WITH_ATTRIBUTES: "attributes added"})
        blocks.append(Table(f"Impact ratios beside plain {context.plain}", ratios, dict.fromkeys(ratios, 2)))
    if context and context.sensitivity["largest"].any():
        moves = context.sensitivity.rename(columns={"mean_abs": "mean size"})
        blocks.append(
            Table(
                "How far a prediction moves when only a sensitive attribute changes",
                moves,
                dict.fromkeys(moves, digits + 1),
            )
        )
    return [*blocks, *_later(setup, found, digits)]
