"""The settings of LightGBM that a caller may change. It would pass over a wrong one in silence."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fairstats.errors import InputError, check_choice, check_flag, check_integer, check_number, unknown_name
from fairstats.families.base import Family


def _share(name: str, value: Any) -> float:
    """Above 0, and at most 1."""
    return 1.0 if value == 1 else check_number(name, value, 0, 1, strict=True)


def _integer(least: int, most: int = 2**31 - 1) -> Callable[[str, Any], int]:
    """A check for a whole number in this range."""

    def check(name: str, value: Any) -> int:
        integer = check_integer(name, value, least)
        return int(check_number(name, integer, least, most))

    return check


def _monotone_method(name: str, value: Any) -> str:
    check_choice(name, value, ("basic", "intermediate", "advanced"))
    return str(value)


_non_negative = partial(check_number, low=0)

# The settings that may be changed, each with its check.
CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "num_iterations": _integer(1),
    "early_stopping_round": _integer(1),
    "learning_rate": _share,
    "num_leaves": _integer(2, 131_072),
    "max_depth": _integer(-1),
    "min_data_in_leaf": _integer(1),
    "min_sum_hessian_in_leaf": _non_negative,
    "min_gain_to_split": _non_negative,
    "lambda_l1": _non_negative,
    "lambda_l2": _non_negative,
    "path_smooth": _non_negative,
    "max_delta_step": _non_negative,
    "feature_fraction": _share,
    "feature_fraction_bynode": _share,
    "bagging_fraction": _share,
    "bagging_freq": _integer(0),
    "extra_trees": check_flag,
    "max_bin": _integer(2),
    "cat_smooth": _non_negative,
    "cat_l2": _non_negative,
    "min_data_per_group": _integer(1),
    "max_cat_threshold": _integer(1),
    "max_cat_to_onehot": _integer(1),
    "monotone_constraints_method": _monotone_method,
    "monotone_penalty": _non_negative,
    "num_threads": _integer(-1),
    "verbosity": _integer(-1),
}
# Other names that LightGBM knows them by.
ALIASES = {
    "n_estimators": "num_iterations",
    "num_boost_round": "num_iterations",
    "num_rounds": "num_iterations",
    "early_stopping_rounds": "early_stopping_round",
    "eta": "learning_rate",
    "min_child_samples": "min_data_in_leaf",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_split_gain": "min_gain_to_split",
    "reg_alpha": "lambda_l1",
    "reg_lambda": "lambda_l2",
    "colsample_bytree": "feature_fraction",
    "subsample": "bagging_fraction",
    "subsample_freq": "bagging_freq",
    "n_jobs": "num_threads",
    "verbose": "verbosity",
}
# Settings whose job is done by an argument of `fair_boost`.
ARGUMENTS = {
    "objective": "family",
    "tweedie_variance_power": "family",
    "monotone_constraints": "signs",
    "seed": "seed",
    "random_state": "seed",
    "scale_pos_weight": "weights",
    "is_unbalance": "weights",
    "class_weight": "weights",
}
# Smaller trees than LightGBM's own predict as well, and learn less of the groups' rows by heart.
DEFAULTS = {
    "num_iterations": 2_000,
    "early_stopping_round": 20,
    "learning_rate": 0.1,
    "num_leaves": 16,
    "lambda_l2": 1.0,
}
# The fewest rows that bagging may draw for a tree, on average.
LEAST_DRAWN = 20


@dataclass(frozen=True)
class TreeSettings:
    """The defaults and the caller's `params`, checked, and under LightGBM's main names."""

    values: Mapping[str, Any]

    @classmethod
    def of(cls, params: Any) -> TreeSettings:
        if not isinstance(params, Mapping | None):
            raise InputError(
                f'params must map LightGBM\'s settings to values, as in {{"num_leaves": 8}}, not {params!r}.'
            )
        given = {}
        for key, value in (params or {}).items():
            if key in ARGUMENTS:
                raise InputError(f"params cannot set {key!r}. Use the argument {ARGUMENTS[key]}= instead.")
            name = ALIASES.get(key, key)
            if name not in CHECKS:
                raise unknown_name("a setting that params can have", key, CHECKS)
            if name in given:
                raise InputError(f"params sets {name!r} twice, under two of its names.")
            given[name] = CHECKS[name](key, value)

        defaults = dict(DEFAULTS)
        if "bagging_fraction" in given:  # LightGBM draws no rows unless it is told how often
            defaults["bagging_freq"] = 1
        return cls(defaults | given)

    @property
    def most_rounds(self) -> int:
        """In each of the two stages."""
        return int(self.values["num_iterations"])

    @property
    def patience(self) -> int:
        """A stage ends after so many rounds without a better one."""
        return int(self.values["early_stopping_round"])

    def check_rows(self, n_rows: int) -> None:
        """Refuse to draw so small a share of the rows that a tree could be left with none."""
        drawn = self.values.get("bagging_fraction", 1.0) * n_rows
        if self.values.get("bagging_freq") and drawn < min(LEAST_DRAWN, n_rows):
            raise InputError(
                f"bagging_fraction would give each tree about {drawn:.2g} of the {n_rows:,} rows, and a tree needs "
                f"{LEAST_DRAWN}. Raise it."
            )

    def _check_keeps_signs(self) -> None:
        """Refuse the settings under which LightGBM's trees break their signs."""
        method = self.values.get("monotone_constraints_method", "basic")
        if method != "basic":
            raise InputError(
                f"With monotone_constraints_method {method!r}, LightGBM can break a sign where a value is missing. "
                "Leave that setting out, or drop the signs."
            )
        if self.values.get("path_smooth"):
            raise InputError("With path_smooth, LightGBM can break a sign. Leave that setting out, or drop the signs.")

    def for_lightgbm(self, family: Family, seed: int, signs: Sequence[int]) -> dict[str, Any]:
        """A booster's parameters. `signs` has 1, -1 or 0 for each feature."""
        defaults = {
            "verbosity": -1,
            "feature_pre_filter": False,
            # A leaf of rows that are all but certain has almost no curvature, and Newton's step there is wild.
            "max_delta_step": 0.0 if family.least_squares else 5.0,
        }
        # When to stop is not left to LightGBM.
        chosen = {
            name: value for name, value in self.values.items() if name not in ("num_iterations", "early_stopping_round")
        }
        fixed: dict[str, Any] = {
            "objective": "none",
            "metric": "none",
            "deterministic": True,
            "force_col_wise": True,
            "seed": seed % 2**31,
        }
        if any(signs):
            self._check_keeps_signs()
            fixed["monotone_constraints"] = list(signs)
        return defaults | chosen | fixed
