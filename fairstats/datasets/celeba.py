"""A user's own copy of CelebA, prepared as Kose and Shen describe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.errors import InputError, check_integer, require
from fairstats.files import PathLike, as_path

SIDE = 28
ALIGNED_SIZE = (178, 218)
# The paper crops to the face but gives no box. This one (left, top, right, bottom) runs from brow to chin.
FACE = (34, 70, 144, 180)


_ATTRIBUTE_LISTS = ("list_attr_celeba.txt", "Anno/list_attr_celeba.txt", "list_attr_celeba.csv")
_IMAGE_FOLDERS = ("img_align_celeba", "img_align_celeba/img_align_celeba", "Img/img_align_celeba")


def _find_file(folder: Path, candidates: Sequence[str], description: str) -> Path:
    for candidate in candidates:
        if (folder / candidate).is_file():
            return folder / candidate
    raise InputError(f"There is no {description} in {folder}. Looked for: {', '.join(candidates)}.")


def _read_attributes(path: Path, rows: int) -> pd.DataFrame:
    """Indexed by the images' file names, with values of -1 or 1."""
    layout = {"index_col": 0} if path.suffix == ".csv" else {"sep": r"\s+", "skiprows": 1}
    try:
        attributes = pd.read_csv(path, nrows=rows, **layout)
    except ValueError as error:
        raise InputError(f"{path} cannot be read: {str(error).strip()}") from error
    if attributes.shape[1] != 40 or attributes.empty or not attributes.isin([-1, 1]).all(axis=None):
        raise InputError(f"{path} must have a file name and 40 attributes of -1 or 1 on each line.")
    return attributes


def _read_face(pillow: Any, path: Path) -> Array:
    """One image, cropped, made grey and shrunk, as a row of pixels. `pillow` is the module PIL.Image."""
    try:
        with pillow.open(path) as image:
            if image.size != ALIGNED_SIZE:
                raise InputError(f"{path} is {image.width} x {image.height}. Use the aligned 178 x 218 images.")
            face = image.crop(FACE).convert("L").resize((SIDE, SIDE), pillow.Resampling.BILINEAR)
    except OSError as error:
        raise InputError(f"{path} is missing or damaged.") from error
    return np.asarray(face).ravel()


def load_celeba(folder: PathLike, n: int = 40_519) -> pd.DataFrame:
    """Read the first `n` aligned images of CelebA with their attributes.

    CelebA may not be redistributed, so fairstats neither ships nor downloads it.

    Parameters
    ----------
    folder : str or path
        In the official layout, with ``list_attr_celeba.txt``, or in Kaggle's, with ``list_attr_celeba.csv``.
    n : int
        The paper uses the first 40,519.

    Returns
    -------
    pandas.DataFrame
        Indexed by file name. Each face is cropped, made grey and shrunk to 28 x 28, which gives 784 columns of
        0 to 255. The 40 attributes follow, as 0 or 1. The paper predicts ``Attractive``, and ``Male`` is sensitive.
    """
    from tqdm import tqdm

    pillow = require("PIL.Image", "images", "Reading CelebA")
    root = as_path(folder)
    n = check_integer("n", n, 1)
    attributes = _read_attributes(_find_file(root, _ATTRIBUTE_LISTS, "attribute list"), n)
    first_image = [f"{place}/{attributes.index[0]}" for place in _IMAGE_FOLDERS]
    image_folder = _find_file(root, first_image, "first image").parent

    pixels = np.empty((len(attributes), SIDE * SIDE), dtype=np.uint8)
    for row, name in enumerate(tqdm(attributes.index, "CelebA", unit=" images", leave=False)):
        pixels[row] = _read_face(pillow, image_folder / name)
    faces = pd.DataFrame(pixels, attributes.index, [f"pixel{position}" for position in range(SIDE * SIDE)])
    return pd.concat([faces, (attributes > 0).astype(np.uint8)], axis=1).rename_axis("image")
