"""An audit's tables as they are shown."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from fairstats.audit.statistics.shapes import PERCENTILES
from fairstats.audit.tables import WITH_ATTRIBUTES, AuditSetup, AuditTables, ModelContext
from fairstats.audit.text.leading import printed_groups
from fairstats.core.arrays import Array
from fairstats.errors import InputError
from fairstats.render.blocks import Block, Table, decimals_for, p_value, percent, with_interval

THIS_MODEL = "this model"
# A longer table of strata is left out of a summary.
MOST_STRATA_ROWS = 60
HEADLINE_LABELS = {
    "rmse": "RMSE",
    "cod": "CoD",
    "smd": "worst SMD",
    "impact_ratio": "worst ratio",
    "delta_sp": "delta SP",
    "delta_eo": "delta EO",
}


def comparison(tables: AuditTables, context: ModelContext) -> pd.DataFrame:
    """The headline figures, with a row for the model and for each baseline."""
    models = {THIS_MODEL: tables, **context.baselines}
    table = pd.DataFrame([model.headline() for model in models.values()], index=pd.Index(list(models), name="model"))
    blank = [name for name in ("rmse", "accuracy", "delta_eo") if name in table and table[name].isna().all()]
    return table.drop(columns=blank)


def side_by_side(tables: AuditTables, context: ModelContext, column: str) -> pd.DataFrame:
    """One column of the table of groups, for the model and for each baseline."""
    models = {THIS_MODEL: tables, **context.baselines_with(column)}
    if any(column not in model.groups for model in models.values()):
        raise InputError(f"Only the model itself is adjusted for strata and controls, so no other fit has {column}.")
    return pd.DataFrame({name: model.groups[column].to_numpy() for name, model in models.items()}, tables.groups.index)


def marks(groups: pd.DataFrame) -> Array:
    """The word that goes at the end of each group's row."""
    flagged = groups.get("flag", False)
    return np.select([groups["reference"], flagged, groups["small"]], ["reference", "FLAG", "small"], "")


def short_tables(setup: AuditSetup, tables: AuditTables, context: ModelContext | None) -> list[Block]:
    """The main figures of the main groups, which is what an audit prints."""
    groups = tables.groups[printed_groups(setup, tables)]
    singles = [name for name in groups.index.unique(0) if name in setup.singles]
    printed = replace(tables, groups=groups, attributes=tables.attributes.loc[singles])
    blocks: list[Block] = []
    if tables.decides:
        blocks.append(_rates("Favourable rates", groups))
    if "tpr" in groups:
        blocks.append(_error_rates(groups))
    if not tables.decides:
        blocks.append(_gaps_and_errors(setup, printed))
        blocks += _distributions(printed, with_intervals=False)
    blocks.append(_attributes(printed))
    if context is not None:
        blocks += _beside_baselines(tables, context)[:1]
    if "impact_ratio_weighted" in groups:
        blocks.append(_probable_ratios(groups))
    blocks += _like_with_like(setup, printed)
    blocks += _rates_by_stratum(setup, tables)
    return blocks


def shown_tables(setup: AuditSetup, tables: AuditTables, context: ModelContext | None) -> list[Block]:
    """All that this audit has, in the order in which they are shown."""
    groups = tables.groups
    blocks: list[Block] = []
    if tables.decides:
        blocks.append(_rates("Favourable rates", groups))
    if setup.prediction.kind != "decisions":
        blocks.append(_predictions(setup, tables))
    if "bias" in groups:
        blocks.append(_errors(tables))
    blocks += _distributions(tables, with_intervals=True)
    if "tpr" in groups:
        blocks.append(_error_rates(groups))
    blocks.append(_attributes(tables))
    if len(tables.cutoffs):
        blocks.append(_cutoffs(tables))
    if context is not None:
        blocks += _beside_baselines(tables, context)
        blocks += _sensitivity(tables, context)
    if tables.decides and not groups["reference"].all():
        blocks.append(_tests(groups))
    if "impact_ratio_weighted" in groups:
        blocks.append(_probable_ratios(groups))
    blocks += _like_with_like(setup, tables)
    blocks += _rates_by_stratum(setup, tables)
    return blocks


def _error_decimals(tables: AuditTables) -> int:
    return decimals_for(max(tables.rmse, 1e-6 * tables.sd))


def _p_values(column: pd.Series) -> list[str]:
    return list(map(p_value, column))


def _rates(caption: str, groups: pd.DataFrame) -> Table:
    shown = {
        "n": groups["n"],
        "rate": groups["rate"],
        "impact ratio": with_interval(groups, "impact_ratio"),
        "": marks(groups),
    }
    return Table(caption, pd.DataFrame(shown, groups.index), {"rate": 3})


def _predictions(setup: AuditSetup, tables: AuditTables) -> Table:
    groups = tables.groups
    shown = {"mean": groups["mean"], "difference": groups["mean_diff"]}
    if setup.logs:
        shown["in percent"] = list(map(percent, np.expm1(groups["mean_diff"])))
    shown["in SDs"] = with_interval(groups, "smd")
    if "auc" in groups:
        shown["chance of scoring higher"] = with_interval(groups, "auc")
    if not tables.decides:  # there is no table of rates to hold these
        shown = {"n": groups["n"], **shown, "": marks(groups)}
    decimals = dict.fromkeys(["mean", "difference"], decimals_for(tables.sd))
    return Table("Predictions, against the reference", pd.DataFrame(shown, groups.index), decimals)


def _gaps_and_errors(setup: AuditSetup, tables: AuditTables) -> Table:
    groups = tables.groups
    decimals = decimals_for(tables.sd)
    shown = {"n": groups["n"], "mean": groups["mean"], "gap": with_interval(groups, "mean_diff", decimals)}
    if setup.logs:
        shown["in percent"] = list(map(percent, np.expm1(groups["mean_diff"])))
    else:
        shown["in SDs"] = groups["smd"]
    caption = "Mean prediction, and its gap to the reference"
    if "bias" in groups:
        caption += ". Bias is the mean of the prediction less the outcome"
        shown["bias"] = with_interval(groups, "bias", _error_decimals(tables))
        shown["RMSE"] = groups["rmse"]
    shown[""] = marks(groups)
    all_decimals = {"mean": decimals, "in SDs": 2, "RMSE": _error_decimals(tables)}
    return Table(caption, pd.DataFrame(shown, groups.index), all_decimals)


def _distributions(tables: AuditTables, with_intervals: bool) -> list[Table]:
    """Of the groups that have such figures, if any do."""
    if "ks" not in tables.groups:
        return []
    groups = tables.groups[tables.groups["ks"].notna() & ~tables.groups["reference"]]
    if groups.empty:
        return []
    decimals = decimals_for(tables.sd)
    shown = {"KS": with_interval(groups, "ks", 3) if with_intervals else groups["ks"], "by chance": groups["ks_chance"]}
    for name, share in PERCENTILES.items():
        shown[f"gap at {100 * share:g}th"] = with_interval(groups, name, decimals)
    caption = "Distributions against the reference's: the KS distance, and the gaps at three percentiles"
    all_decimals = {"by chance": 3} if with_intervals else {"KS": 3, "by chance": 3}
    return [Table(caption, pd.DataFrame(shown, groups.index), all_decimals)]


def _errors(tables: AuditTables) -> Table:
    groups = tables.groups
    decimals = _error_decimals(tables)
    shown = {"bias": with_interval(groups, "bias", decimals), "RMSE": groups["rmse"]}
    return Table("Errors (prediction less outcome)", pd.DataFrame(shown, groups.index), {"RMSE": decimals})


def _error_rates(groups: pd.DataFrame) -> Table:
    counts = {"positives": groups["positives"], "negatives": groups["negatives"]}
    rates = {
        "TPR": groups["tpr"],
        "FPR": groups["fpr"],
        "precision": groups["precision"],
        "accuracy": groups["accuracy"],
    }
    caption = "Decisions against outcomes (positive means favourable)"
    return Table(caption, pd.DataFrame(counts | rates, groups.index), dict.fromkeys(rates, 3))


def _attributes(tables: AuditTables) -> Table:
    attributes = tables.attributes
    shown = {"unknown": attributes["unknown"], "CoD": attributes["cod"], "correlation": attributes["correlation"]}
    is_number = attributes.index.isin(tables.curves.attributes if tables.curves else ())
    if is_number.any():
        shown["CoD along a curve"] = attributes["cod_curved"].where(is_number)
    if tables.decides:
        shown["delta SP"] = with_interval(attributes, "delta_sp")
    if "tpr" in tables.groups:
        shown["delta EO"] = with_interval(attributes, "delta_eo")
    return Table("By attribute", pd.DataFrame(shown), {"CoD": 4, "correlation": 3, "CoD along a curve": 4})


def _cutoffs(tables: AuditTables) -> Table:
    """A row for each large group, and a column for each cutoff that favours a share of its own."""
    groups = tables.groups[tables.is_recorded]
    ratios = tables.cutoffs["impact_ratio"].to_numpy().reshape(len(groups), -1)
    shares_favoured = tables.cutoffs["overall_rate"].iloc[: ratios.shape[1]]
    shown = pd.DataFrame(ratios, groups.index, [f"{share:.0%}" for share in shares_favoured])
    shown = shown.loc[~groups["small"].to_numpy(), ~shown.columns.duplicated()]
    return Table("Impact ratio if this share of all rows were favoured", shown, dict.fromkeys(shown, 2))


def _beside_baselines(tables: AuditTables, context: ModelContext) -> list[Table]:
    if not context.baselines:
        return []
    headlines = comparison(tables, context).rename(columns=HEADLINE_LABELS)
    decimals = dict.fromkeys(headlines, 3)
    if "RMSE" in decimals:
        decimals["RMSE"] = _error_decimals(tables) + 1
    shown = [Table(f"Beside plain {context.plain}", headlines, decimals)]
    if tables.decides:
        ratios = side_by_side(tables, context, "impact_ratio")[~tables.groups["small"].to_numpy()]
        ratios = ratios.rename(columns={WITH_ATTRIBUTES: "attributes added"})
        shown.append(Table(f"Impact ratios beside plain {context.plain}", ratios, dict.fromkeys(ratios, 2)))
    return shown


def _sensitivity(tables: AuditTables, context: ModelContext) -> list[Table]:
    if not context.sensitivity["largest"].any():
        return []
    moves = context.sensitivity.rename(columns={"mean_abs": "mean size"})
    caption = "How far a prediction moves when only a sensitive attribute changes"
    return [Table(caption, moves, dict.fromkeys(moves, decimals_for(tables.sd) + 1))]


def _tests(groups: pd.DataFrame) -> Table:
    others = groups[~groups["reference"]]
    shown = {
        "selected": others["selected"],
        "shortfall": others["shortfall"],
        "odds ratio": with_interval(others, "odds_ratio"),
        "p-value": _p_values(others["p_value"]),
        "adjusted p": _p_values(others["p_adjusted"]),
    }
    caption = "Selections against the reference's. The adjusted p-value allows for the number of groups"
    return Table(caption, pd.DataFrame(shown, others.index), {"shortfall": 1})


def _probable_ratios(groups: pd.DataFrame) -> Table:
    probable = groups[groups["rate_weighted"].notna() & ~groups["reference"]]
    shown = {
        "by slope": with_interval(probable, "impact_ratio"),
        "by weighting": with_interval(probable, "impact_ratio_weighted"),
    }
    return Table("Impact ratios of groups that are known by probabilities", pd.DataFrame(shown, probable.index))


def _like_with_like(setup: AuditSetup, tables: AuditTables) -> list[Table]:
    """What strata and controls add, if there are any."""
    groups = tables.groups
    compared = groups[~groups["reference"] & ~groups["small"]]
    if not len(compared):
        return []
    shown = {}
    if "adjusted_odds_ratio" in compared:
        shown["odds ratio"] = with_interval(compared, "adjusted_odds_ratio")
        shown["marginal effect"] = with_interval(compared, "marginal_effect", 3)
        shown["p-value"] = _p_values(compared["pooled_p_value"])
    if "homogeneity_p_value" in compared:
        shown["p that strata agree"] = _p_values(compared["homogeneity_p_value"])
    if "adjusted_mean_diff" in compared:
        shown["mean difference"] = with_interval(compared, "adjusted_mean_diff", decimals_for(tables.sd))
    if not shown:
        return []
    return [Table(f"Like with like: allowing for {setup.allowed_for}", pd.DataFrame(shown, compared.index))]


def _rates_by_stratum(setup: AuditSetup, tables: AuditTables) -> list[Table]:
    if tables.strata is None or not tables.decides:
        return []
    if len(tables.strata.present) * tables.of(setup.singles).sum() > MOST_STRATA_ROWS:
        return []
    strata = tables.strata.table
    return [_rates("Favourable rates in each stratum", strata[strata.index.isin(setup.singles, "attribute")])]
