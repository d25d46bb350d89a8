"""A user's own copy of CelebA, prepared as Kose and Shen describe."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairstats.errors import InputError, check_integer, require
from fairstats.files import PathLike

SIDE = 28
ALIGNED_SIZE = (178, 218)
# The paper crops to the face but gives no box. This one (left, top, right, bottom) runs from brow to chin.
FACE = (34, 70, 144, 180)


def _first(folder: Path, candidates: tuple[str, ...], what: str) -> Path:
    for candidate in candidates:
        if (folder / candidate).is_file():
            return folder / candidate
    raise InputError(f"There is no {what} in {folder}. Looked for: {', '.join(candidates)}.")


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

    images = require("PIL.Image", "images", "Reading CelebA")
    root, n = Path(folder).expanduser(), check_integer("n", n, 1)
    table = _first(
        root, ("list_attr_celeba.txt", "Anno/list_attr_celeba.txt", "list_attr_celeba.csv"), "attribute list"
    )
    layout = {"index_col": 0} if table.suffix == ".csv" else {"sep": r"\s+", "skiprows": 1}
    try:
        attributes = pd.read_csv(table, nrows=n, **layout)
    except ValueError as error:
        raise InputError(f"{table} cannot be read: {str(error).strip()}") from error
    if attributes.shape[1] != 40 or attributes.empty or not attributes.isin([-1, 1]).all(axis=None):
        raise InputError(f"{table} must have a file name and 40 attributes of -1 or 1 on each line.")
    places = ("img_align_celeba", "img_align_celeba/img_align_celeba", "Img/img_align_celeba")
    pictures = _first(root, tuple(f"{place}/{attributes.index[0]}" for place in places), "first image").parent
    pixels = np.empty((len(attributes), SIDE * SIDE), dtype=np.uint8)
    for row, name in enumerate(tqdm(attributes.index, "CelebA", unit=" images", leave=False)):
        try:
            with images.open(pictures / name) as image:
                if image.size != ALIGNED_SIZE:
                    raise InputError(
                        f"{pictures / name} is {image.width} x {image.height}. Use the aligned 178 x 218 images."
                    )
                pixels[row] = np.asarray(
                    image.crop(FACE).convert("L").resize((SIDE, SIDE), images.Resampling.BILINEAR)
                ).ravel()
        except OSError as error:
            raise InputError(f"{pictures / name} is missing or damaged.") from error
    faces = pd.DataFrame(pixels, attributes.index, [f"pixel{position}" for position in range(SIDE * SIDE)])
    return pd.concat([faces, (attributes > 0).astype(np.uint8)], axis=1).rename_axis("image")
