"""The settings of LightGBM that a caller may change. It would pass over a wrong one in silence."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fairstats.errors import InputError, check_choice, check_flag, check_integer, check_number, unknown_name
from fairstats.families.base import Family


def _share(name: str, value: Any) -> float:
    return 1.0 if value == 1 else check_number(name, value, 0, 1, strict=True)


def _whole(least: int, most: int = 2**31 - 1) -> Callable[[str, Any], int]:
    return lambda name, value: int(check_number(name, check_integer(name, value, least), least, most))


def _method(name: str, value: Any) -> str:
    check_choice(name, value, ("basic", "intermediate", "advanced"))
    return str(value)


_size = partial(check_number, low=0)
CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "num_iterations": _whole(1), "early_stopping_round": _whole(1), "learning_rate": _share,
    "num_leaves": _whole(2, 131_072), "max_depth": _whole(-1), "min_data_in_leaf": _whole(1),
    "min_sum_hessian_in_leaf": _size, "min_gain_to_split": _size, "lambda_l1": _size, "lambda_l2": _size,
    "path_smooth": _size, "max_delta_step": _size, "feature_fraction": _share, "feature_fraction_bynode": _share,
    "bagging_fraction": _share, "bagging_freq": _whole(0), "extra_trees": check_flag, "max_bin": _whole(2),
    "cat_smooth": _size, "cat_l2": _size, "min_data_per_group": _whole(1), "max_cat_threshold": _whole(1),
    "max_cat_to_onehot": _whole(1), "monotone_constraints_method": _method, "monotone_penalty": _size,
    "num_threads": _whole(-1), "verbosity": _whole(-1),
}  # fmt: skip
ALIASES = {
    "n_estimators": "num_iterations", "num_boost_round": "num_iterations", "num_rounds": "num_iterations",
    "early_stopping_rounds": "early_stopping_round", "eta": "learning_rate", "min_child_samples": "min_data_in_leaf",
    "min_child_weight": "min_sum_hessian_in_leaf", "min_split_gain": "min_gain_to_split", "reg_alpha": "lambda_l1",
    "reg_lambda": "lambda_l2", "colsample_bytree": "feature_fraction", "subsample": "bagging_fraction",
    "subsample_freq": "bagging_freq", "n_jobs": "num_threads", "verbose": "verbosity",
}  # fmt: skip
ARGUMENTS = {
    "objective": "family", "tweedie_variance_power": "family", "monotone_constraints": "signs", "seed": "seed",
    "random_state": "seed", "scale_pos_weight": "weights", "is_unbalance": "weights", "class_weight": "weights",
}  # fmt: skip
# Smaller trees than LightGBM's own predict as well, and learn less of the groups' rows by heart.
DEFAULTS = {
    "num_iterations": 2_000,
    "early_stopping_round": 20,
    "learning_rate": 0.1,
    "num_leaves": 16,
    "lambda_l2": 1.0,
}


@dataclass(frozen=True)
class TreeSettings:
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
            if (name := ALIASES.get(key, key)) not in CHECKS:
                raise unknown_name("a setting that params can have", key, CHECKS)
            if name in given:
                raise InputError(f"params sets {name!r} twice, under two of its names.")
            given[name] = CHECKS[name](key, value)
        # LightGBM draws no rows unless it is told how often.
        return cls(DEFAULTS | ({"bagging_freq": 1} if "bagging_fraction" in given else {}) | given)

    @property
    def most_rounds(self) -> int:
        """In each of the two stages."""
        return int(self.values["num_iterations"])

    @property
    def patience(self) -> int:
        return int(self.values["early_stopping_round"])

    def for_lightgbm(self, family: Family, seed: int, signs: Sequence[int]) -> dict[str, Any]:
        own = {
            key: value for key, value in self.values.items() if key not in ("num_iterations", "early_stopping_round")
        }
        fixed = {
            "objective": "none",
            "metric": "none",
            "deterministic": True,
            "force_col_wise": True,
            "seed": seed % 2**31,
        }
        # A leaf of rows that are all but certain has almost no curvature, and Newton's step there is wild.
        usual = {"verbosity": -1, "feature_pre_filter": False, "max_delta_step": 0.0 if family.least_squares else 5.0}
        return usual | own | fixed | ({"monotone_constraints": list(signs)} if any(signs) else {})
