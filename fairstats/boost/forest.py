"""A sum of decision trees, held as arrays of its own. LightGBM grows the trees and evaluates them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairstats.core.arrays import Array, check_shapes
from fairstats.core.parts import Data
from fairstats.errors import require

# The bits of a split's `decision_type` in LightGBM's text format.
BY_CATEGORY, MISSING_LEFT, KNOWS_MISSING = 1, 2, 8
SAVED = (
    "leaves", "feature", "threshold", "missing_left", "choices", "categories", "left", "right", "split_rows",
    "leaf_rows", "value",
)  # fmt: skip
UNUSED = {"split_gain", "leaf_weight", "internal_value", "internal_weight", "num_cat", "is_linear", "shrinkage"}
NO_CODES = np.empty(0, dtype=int)

# One tree's arrays, under LightGBM's names.
Tree = dict[str, Array]


def lightgbm() -> Any:
    return require("lightgbm", "boost", "A boosted model")


@dataclass(frozen=True, eq=False, kw_only=True)
class Forest:
    """The splits and the leaves of all trees, end to end. A tree has one split fewer than its number of `leaves`.

    Attributes
    ----------
    feature, threshold, missing_left : a row goes left if that feature is at most the threshold, or missing and marked
        so
    choices, categories : for a split by category, the number of codes that go left; and those codes, end to end
    left, right : a later split's number within the tree, or -1 less a leaf's
    split_rows, leaf_rows : how many training rows arrive there
    value : each leaf's
    """

    leaves: Array
    feature: Array
    threshold: Array
    missing_left: Array
    choices: Array
    categories: Array
    left: Array
    right: Array
    split_rows: Array
    leaf_rows: Array
    value: Array

    @classmethod
    def of(cls, grown: Sequence[Tree], scales: Array) -> Forest:
        """With each tree multiplied by one of the `scales`."""
        every = zip(grown, scales, strict=True)
        trees = [
            tree | {"leaf_value": tree["leaf_value"] * scale} for tree, scale in every if tree["num_leaves"][0] > 1
        ]

        def joined(key: str, kind: type = int) -> Array:
            return np.concatenate([np.empty(0), *(tree[key] for tree in trees)]).astype(kind)

        kinds, chosen = joined("decision_type"), [codes for tree in trees for codes in _categories(tree)]
        # Where training had no missing value, LightGBM would take one for 0. Here it follows most rows.
        missing_left = np.where(kinds & KNOWS_MISSING, kinds & MISSING_LEFT, joined("most_go_left")) > 0
        return cls(
            leaves=joined("num_leaves"), feature=joined("split_feature"),
            threshold=np.clip(joined("threshold", float), -1e300, 1e300),  # infinite where only the missing go right
            missing_left=missing_left & ~(kinds & BY_CATEGORY > 0), choices=np.array(list(map(len, chosen)), dtype=int),
            categories=np.concatenate([NO_CODES, *chosen]), left=joined("left_child"),
            right=joined("right_child"), split_rows=joined("internal_count"), leaf_rows=joined("leaf_count"),
            value=joined("leaf_value", float),
        )  # fmt: skip

    def to_data(self) -> Data:
        return {key: getattr(self, key) for key in SAVED}

    @classmethod
    def from_data(cls, data: Data) -> Forest:
        return cls(**{key: data[key] for key in SAVED})

    def _by_tree(self) -> Iterator[tuple[slice, slice]]:
        """Each tree's splits and its leaves."""
        ends = np.cumsum(self.leaves).tolist()
        for tree, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
            yield slice(start - tree, end - tree - 1), slice(start, end)

    def check(self, levels: Array) -> None:
        """Raise a ValueError unless these are trees, for features with so many codes. LightGBM trusts its input."""
        whole = (self.leaves, self.feature, self.choices, self.categories, self.left, self.right)
        if any(each.dtype.kind != "i" or each.ndim != 1 for each in (*whole, self.split_rows, self.leaf_rows)):
            raise ValueError("not whole numbers")
        ends, splits = (len(self.value),), (len(self.value) - len(self.leaves),)
        by_split = self.feature, self.threshold, self.missing_left, self.choices, self.left, self.right, self.split_rows
        check_shapes(*((each, splits) for each in by_split), (self.leaf_rows, ends), (self.value, ends))
        counts = np.r_[self.split_rows, self.leaf_rows]
        sound = (
            ((self.leaves > 1) & (self.leaves <= len(self.value))).all() and self.leaves.sum() == len(self.value)
            and (self.feature >= 0).all() and ((self.choices >= 0) & (self.choices <= levels[self.feature])).all()
            and ((self.categories >= 0) & (self.categories < np.repeat(levels[self.feature], self.choices))).all()
            and np.isfinite(np.r_[self.threshold, self.value]).all() and ((counts > 0) & (counts < 2**31)).all()
        )  # fmt: skip
        for own, _ in self._by_tree() if sound else ():
            children, size = np.array([self.left[own], self.right[own]]), own.stop - own.start
            sound &= np.array_equal(np.sort(children, axis=None), np.r_[-size - 1 : 0, 1:size])
            sound &= ((children < 0) | (children > np.arange(size))).all()
        if not sound:
            raise ValueError("not trees")

    @cached_property
    def _boosters(self) -> dict[int, Any]:
        return {}

    def _booster(self, width: int) -> Any:
        if width not in self._boosters:
            names = " ".join(f"x{at}" for at in range(width))
            head = (
                f"tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nlabel_index=0\nmax_feature_idx={width - 1}\n"
            )
            head += f"feature_names={names}\nfeature_infos={' '.join(['none'] * width)}\n\n"
            self._boosters[width] = lightgbm().Booster(model_str=f"{head}{''.join(self._written())}end of trees\n")
        return self._boosters[width]

    def _written(self) -> Iterator[str]:
        chosen = np.split(self.categories, np.cumsum(self.choices)[:-1])
        for number, (splits, leaves) in enumerate(self._by_tree()):
            by_category, bitsets = self.choices[splits] > 0, [_bitset(each) for each in chosen[splits] if len(each)]
            missing = MISSING_LEFT * (self.missing_left[splits] > 0)
            lines = {
                "Tree": [number], "num_leaves": [self.leaves[number]], "num_cat": [len(bitsets)],
                "split_feature": self.feature[splits],
                "threshold": np.where(by_category, np.cumsum(by_category) - 1, self.threshold[splits]),
                "decision_type": KNOWS_MISSING + np.where(by_category, BY_CATEGORY, missing),
                "left_child": self.left[splits], "right_child": self.right[splits], "leaf_value": self.value[leaves],
                "leaf_count": self.leaf_rows[leaves], "internal_count": self.split_rows[splits], "shrinkage": [1],
            }  # fmt: skip
            if bitsets:
                lines |= {
                    "cat_boundaries": np.cumsum([0, *map(len, bitsets)]),
                    "cat_threshold": np.concatenate(bitsets),
                }
            yield (
                "".join(f"{key}={' '.join(map(str, np.asarray(its).tolist()))}\n" for key, its in lines.items())
                + "\n\n"
            )

    def predict(self, features: Array) -> Array:
        if not len(features) or not len(self.leaves):
            return np.zeros(len(features))
        return np.asarray(self._booster(features.shape[1]).predict(features, raw_score=True))

    def shapley(self, features: Array) -> Array:
        """(rows, features + 1): exact Shapley values, then the mean that they are measured from."""
        if not len(features) or not len(self.leaves):
            return np.zeros((len(features), features.shape[1] + 1))
        return np.asarray(self._booster(features.shape[1]).predict(features, pred_contrib=True))


def read_trees(model: str) -> Iterator[Tree]:
    """From a model in LightGBM's text format."""
    for text in model.partition("end of trees")[0].split("\nTree=")[1:]:
        pairs = (line.split("=") for line in text.splitlines() if "=" in line)
        tree = {key: np.array(values.split(), dtype=float) for key, values in pairs if key not in UNUSED}
        rows = np.r_[tree["internal_count"], tree["leaf_count"][::-1]]
        yield tree | {"most_go_left": rows[tree["left_child"].astype(int)] >= rows[tree["right_child"].astype(int)]}


def _categories(tree: Tree) -> Iterator[Array]:
    """The codes that go left at each split. LightGBM holds them as bits, in words of 32."""
    for kind, threshold in zip(tree["decision_type"].tolist(), tree["threshold"].tolist(), strict=True):
        if not int(kind) & BY_CATEGORY:
            yield NO_CODES
            continue
        start, end = tree["cat_boundaries"][int(threshold) : int(threshold) + 2].astype(int)
        words = tree["cat_threshold"][start:end].astype("<u4")
        yield np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


def _bitset(codes: Array) -> Array:
    bits = np.zeros(32 * (codes.max() // 32 + 1), dtype=bool)
    bits[codes] = True
    return np.packbits(bits, bitorder="little").view("<u4")
