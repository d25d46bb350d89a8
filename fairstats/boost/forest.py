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
BY_CATEGORY = 1
MISSING_LEFT = 2
KNOWS_MISSING = 8
# The arrays of a forest in a saved file.
SAVED = (
    "leaves",
    "feature",
    "threshold",
    "missing_left",
    "choices",
    "categories",
    "left",
    "right",
    "split_rows",
    "leaf_rows",
    "value",
)
# The lines of a tree in LightGBM's text format that are not read.
UNUSED = {"split_gain", "leaf_weight", "internal_value", "internal_weight", "num_cat", "is_linear", "shrinkage"}
NO_CODES = np.empty(0, dtype=int)

# One tree's arrays, under LightGBM's names.
Tree = dict[str, Array]


def lightgbm() -> Any:
    """The library, or an error that says how to install it."""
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
        trees = [
            tree | {"leaf_value": tree["leaf_value"] * scale}
            for tree, scale in zip(grown, scales, strict=True)
            if tree["num_leaves"][0] > 1
        ]

        def joined(key: str, dtype: type = int) -> Array:
            return np.concatenate([np.empty(0), *(tree[key] for tree in trees)]).astype(dtype)

        flags = joined("decision_type")
        by_category = (flags & BY_CATEGORY) > 0
        # Where training had no missing value, LightGBM would take one for 0. Here it follows most rows.
        missing_left = np.where(flags & KNOWS_MISSING, flags & MISSING_LEFT, joined("most_go_left")) > 0
        left_codes = [codes for tree in trees for codes in _left_codes(tree)]
        return cls(
            leaves=joined("num_leaves"),
            feature=joined("split_feature"),
            threshold=np.clip(joined("threshold", float), -1e300, 1e300),  # infinite where only the missing go right
            missing_left=missing_left & ~by_category,
            choices=np.array([len(codes) for codes in left_codes], dtype=int),
            categories=np.concatenate([NO_CODES, *left_codes]),
            left=joined("left_child"),
            right=joined("right_child"),
            split_rows=joined("internal_count"),
            leaf_rows=joined("leaf_count"),
            value=joined("leaf_value", float),
        )

    def to_data(self) -> Data:
        return {key: getattr(self, key) for key in SAVED}

    @classmethod
    def from_data(cls, data: Data) -> Forest:
        return cls(**{key: data[key] for key in SAVED})

    def _by_tree(self) -> Iterator[tuple[slice, slice]]:
        """Each tree's splits and its leaves."""
        first_split = 0
        first_leaf = 0
        for n_leaves in self.leaves.tolist():
            yield slice(first_split, first_split + n_leaves - 1), slice(first_leaf, first_leaf + n_leaves)
            first_split += n_leaves - 1
            first_leaf += n_leaves

    def check(self, levels: Array) -> None:
        """Raise a ValueError unless these are trees, for features with so many codes. LightGBM trusts its input."""
        self._check_types_and_shapes()
        if not self._is_in_range(levels) or not all(self._is_tree(splits) for splits, _ in self._by_tree()):
            raise ValueError("not trees")

    def _check_types_and_shapes(self) -> None:
        integers = (
            self.leaves,
            self.feature,
            self.choices,
            self.categories,
            self.left,
            self.right,
            self.split_rows,
            self.leaf_rows,
        )
        if any(array.dtype.kind != "i" or array.ndim != 1 for array in integers):
            raise ValueError("not whole numbers")
        n_leaves = len(self.value)
        n_splits = n_leaves - len(self.leaves)
        by_split = self.feature, self.threshold, self.missing_left, self.choices, self.left, self.right, self.split_rows
        check_shapes(*((array, (n_splits,)) for array in by_split))
        check_shapes((self.leaf_rows, (n_leaves,)), (self.value, (n_leaves,)))

    def _is_in_range(self, levels: Array) -> bool:
        """Whether every count, feature, code and value is one that could be."""
        n_leaves = len(self.value)
        if ((self.leaves < 2) | (self.leaves > n_leaves)).any() or self.leaves.sum() != n_leaves:
            return False
        if (self.feature < 0).any():
            return False
        n_codes = levels[self.feature]
        if ((self.choices < 0) | (self.choices > n_codes)).any():
            return False
        if ((self.categories < 0) | (self.categories >= np.repeat(n_codes, self.choices))).any():
            return False
        if not np.isfinite(np.r_[self.threshold, self.value]).all():
            return False
        row_counts = np.r_[self.split_rows, self.leaf_rows]
        return bool(((row_counts > 0) & (row_counts < 2**31)).all())

    def _is_tree(self, splits: slice) -> bool:
        """Whether every leaf, and every split but the root, is the child of just one earlier split."""
        children = np.array([self.left[splits], self.right[splits]])
        n_splits = splits.stop - splits.start
        all_but_root = np.r_[-n_splits - 1 : 0, 1:n_splits]
        if not np.array_equal(np.sort(children, axis=None), all_but_root):
            return False
        is_leaf = children < 0
        return bool((is_leaf | (children > np.arange(n_splits))).all())

    @cached_property
    def _boosters_by_width(self) -> dict[int, Any]:
        return {}

    def _booster(self, n_features: int) -> Any:
        """A LightGBM booster with these trees, which is made once."""
        if n_features not in self._boosters_by_width:
            self._boosters_by_width[n_features] = lightgbm().Booster(model_str=self._as_text(n_features))
        return self._boosters_by_width[n_features]

    def _as_text(self, n_features: int) -> str:
        """In LightGBM's text format."""
        names = " ".join(f"x{position}" for position in range(n_features))
        ranges = " ".join(["none"] * n_features)
        header = (
            "tree\n"
            "version=v4\n"
            "num_class=1\n"
            "num_tree_per_iteration=1\n"
            "label_index=0\n"
            f"max_feature_idx={n_features - 1}\n"
            f"feature_names={names}\n"
            f"feature_infos={ranges}\n\n"
        )
        left_codes = np.split(self.categories, np.cumsum(self.choices)[:-1])
        trees = [
            self._tree_as_text(number, splits, leaves, left_codes[splits])
            for number, (splits, leaves) in enumerate(self._by_tree())
        ]
        return header + "".join(trees) + "end of trees\n"

    def _tree_as_text(self, number: int, splits: slice, leaves: slice, left_codes: Sequence[Array]) -> str:
        by_category = self.choices[splits] > 0
        bitsets = [_bitset(codes) for codes in left_codes if len(codes)]
        missing_flag = np.where(self.missing_left[splits] > 0, MISSING_LEFT, 0)
        fields = {
            "Tree": [number],
            "num_leaves": [self.leaves[number]],
            "num_cat": [len(bitsets)],
            "split_feature": self.feature[splits],
            # The threshold of a split by category is the number of its bitset.
            "threshold": np.where(by_category, np.cumsum(by_category) - 1, self.threshold[splits]),
            "decision_type": KNOWS_MISSING + np.where(by_category, BY_CATEGORY, missing_flag),
            "left_child": self.left[splits],
            "right_child": self.right[splits],
            "leaf_value": self.value[leaves],
            "leaf_count": self.leaf_rows[leaves],
            "internal_count": self.split_rows[splits],
            "shrinkage": [1],
        }
        if bitsets:
            fields["cat_boundaries"] = np.cumsum([0, *map(len, bitsets)])
            fields["cat_threshold"] = np.concatenate(bitsets)

        lines = []
        for key, values in fields.items():
            numbers = " ".join(map(str, np.asarray(values).tolist()))
            lines.append(f"{key}={numbers}\n")
        return "".join(lines) + "\n\n"

    def predict(self, features: Array) -> Array:
        """Each row's sum over the trees."""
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
    body, _, _ = model.partition("end of trees")
    for text in body.split("\nTree=")[1:]:
        fields = (line.split("=") for line in text.splitlines() if "=" in line)
        tree = {key: np.array(values.split(), dtype=float) for key, values in fields if key not in UNUSED}
        # Leaves are numbered -1, -2 and so on as children, so their counts go at the end, backwards.
        rows_by_child = np.r_[tree["internal_count"], tree["leaf_count"][::-1]]
        left_rows = rows_by_child[tree["left_child"].astype(int)]
        right_rows = rows_by_child[tree["right_child"].astype(int)]
        yield tree | {"most_go_left": left_rows >= right_rows}


def _left_codes(tree: Tree) -> Iterator[Array]:
    """The codes that go left at each split. LightGBM holds them as bits, in words of 32."""
    for flags, threshold in zip(tree["decision_type"].tolist(), tree["threshold"].tolist(), strict=True):
        if not int(flags) & BY_CATEGORY:
            yield NO_CODES
            continue
        bitset_number = int(threshold)
        start, end = tree["cat_boundaries"][bitset_number : bitset_number + 2].astype(int)
        words = tree["cat_threshold"][start:end].astype("<u4")
        yield np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


def _bitset(codes: Array) -> Array:
    """Words of 32 bits, in which the bits at these codes are set."""
    bits = np.zeros(32 * (codes.max() // 32 + 1), dtype=bool)
    bits[codes] = True
    return np.packbits(bits, bitorder="little").view("<u4")
