"""A Parquet file or folder, streamed by pyarrow."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.core.threads import in_threads, thread_count
from fairstats.data.arrow import data_columns, index_of, pandas_types, restored, stored_index
from fairstats.data.columns import Key, in_order, label_of
from fairstats.data.sources import CHUNK_CELLS, CHUNK_ROWS, Chunk, Sequential, T, merge_all
from fairstats.errors import InputError, listing, require
from fairstats.files import PathLike, is_url

# What a folder is named for a missing value.
MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"
# A chunk has at least so many rows, however wide they are.
LEAST_CHUNK_ROWS = 2048


class RowGroup(NamedTuple):
    """Rows that a file stores together. `start` is the position of the first among all the files' rows."""

    fragment: Any
    file: int
    start: int


class Parquet(Sequential):
    """The rows of one Parquet file or several. Files are read in the order of their names.

    Attributes
    ----------
    fragments : pyarrow's handle on each file
    rows : their number, in all of the files
    types : each column's type in pandas, if pandas wrote the files
    folders : the columns that are in the folders' names alone, with a value for each file
    index : the columns that hold the rows' labels, or their range
    stamps : each file's size and time of change, when it was opened
    labelled : whether chunks have the rows' labels. Only `map` needs them, and reads them
    """

    labelled = False
    notices_changes = True

    def __init__(self, path: PathLike) -> None:
        arrow = _require("pyarrow")
        try:
            self.system, self.path = _locate(path)
            dataset = _open_dataset(self.system, self.path)
            self.fragments = list(dataset.get_fragments())
            # The first file alone may have a column that is all null, or integer where later ones are not.
            schemas = [dataset.schema, *(fragment.physical_schema for fragment in self.fragments)]
            self.schema = arrow.unify_schemas(schemas, promote_options="permissive")
            self.rows = dataset.count_rows()
        except (arrow.ArrowException, OSError) as error:
            raise InputError(
                f"{str(path)!r} cannot be read as Parquet ({str(error).splitlines()[0]}). "
                "Read other formats with pandas and pass the frame."
            ) from error
        self.types = pandas_types(self.schema)
        self.folders = self._folder_columns()
        self.names = [*data_columns(self.schema), *self.folders]
        self.index = stored_index(schemas, self.rows)
        self.stamps = self._stamps()

    def _folder_columns(self) -> dict[Any, Any]:
        root = self.path.rstrip("/")
        keys_by_file = [_folder_keys(fragment.path.removeprefix(root)) for fragment in self.fragments]
        keys = pd.DataFrame(keys_by_file, dtype=object)
        return {name: _typed(keys[name], self.types.get(name)) for name in keys if name not in self.schema.names}

    def _stamps(self) -> list[tuple[int | None, int | None]]:
        paths = [fragment.path for fragment in self.fragments]
        return [(info.size, info.mtime_ns) for info in self.system.get_file_info(paths)]

    def verify(self) -> None:
        if self._stamps() != self.stamps:
            raise InputError(f"{self.path} has changed since the model was fitted to it. Fit again.")

    def notes(self) -> list[str]:
        lost = [name for name in self.names if name in self.folders and self.types.get(str(name)) == "categorical"]
        if not lost:
            return []
        return [
            f"{listing(lost)} was a category, but folders' names do not keep its order, so its levels are sorted. "
            "That decides the reference level, and which response is 1. To choose, write C(column, levels=[...])."
        ]

    def select(self, names: Iterable[Key]) -> Parquet:
        narrowed = copy.copy(self)
        narrowed.names = self.check(names)
        return narrowed

    def map(self, compute: Callable[[Chunk], tuple[pd.Index, Array]], columns: Sequence[str]) -> pd.DataFrame:
        reader = copy.copy(self)
        reader.labelled = True
        return Sequential.map(reader, compute, columns)

    def _frame(self, table: Any, files: Array, names: Sequence[Any], verbatim: bool = False) -> pd.DataFrame:
        """These columns of an Arrow table, or of the folders' names. `files` says which file each row came from."""
        stored = table.select([name for name in names if name not in self.folders])
        if stored.num_columns:
            frame = stored.to_pandas(
                split_blocks=True,
                date_as_object=False,
                ignore_metadata=True,
                types_mapper=pd.ArrowDtype if verbatim else None,
            )
        else:
            frame = pd.DataFrame(index=pd.RangeIndex(len(files)))
        if not verbatim:
            self._restore_categories(frame, stored.schema)
        from_folders = {name: self.folders[name].take(files) for name in names if name in self.folders}
        return frame.assign(**from_folders)

    def _restore_categories(self, frame: pd.DataFrame, schema: Any) -> None:
        from pyarrow.types import is_dictionary

        for field in schema:
            pandas_type = self.types.get(field.name)
            if is_dictionary(field.type) or pandas_type == "categorical":
                frame[field.name] = restored(frame[field.name], field, pandas_type)

    def read(self, verbatim: bool) -> pd.DataFrame:
        """Every row, with any stored index as columns. `verbatim` keeps Arrow's types, which lose nothing."""
        import pyarrow

        tables = [fragment.to_table(self.schema) for fragment in self.fragments]
        files = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        whole = pyarrow.concat_tables(tables) if tables else self.schema.empty_table()
        return self._frame(whole, files, [*_index_columns(self.index), *self.names], verbatim)

    def chunks(self) -> Iterator[Chunk]:
        with self._progress_bar() as bar:
            for group in self._row_groups():
                yield from self._chunks_of(group, bar)
        if not self.rows:
            yield Chunk.of(self._frame(self.schema.empty_table(), np.zeros(0, dtype=int), self.names))

    def reduce(self, summarise: Callable[[Chunk], T | None], merge: Callable[[T, T], T] = operator.add) -> T | None:
        """Threads take a row group each. They go in rounds, so that few summaries wait to be merged."""
        if not self.rows:
            return super().reduce(summarise, merge)
        with self._progress_bar() as bar:

            def of_group(group: RowGroup) -> T | None:
                return merge_all(merge, map(summarise, self._chunks_of(group, bar)))

            summaries = chain.from_iterable(in_threads(of_group, groups) for groups in self._rounds())
            return merge_all(merge, summaries)

    def _rounds(self) -> Iterator[list[RowGroup]]:
        """The row groups, two for each thread at a time."""
        remaining = self._row_groups()
        while groups := list(islice(remaining, 2 * thread_count())):
            yield groups

    def _progress_bar(self) -> Any:
        """A progress bar, which shows only if reading takes over a second."""
        from tqdm import tqdm

        return tqdm(total=self.rows, desc=Path(self.path).name, unit=" rows", unit_scale=True, delay=1, leave=False)

    def _row_groups(self) -> Iterator[RowGroup]:
        """They are read one by one, because pyarrow's read-ahead otherwise grows with the file."""
        self.verify()
        start = 0
        for file, fragment in enumerate(self.fragments):
            with _reading(fragment):
                for group in fragment.split_by_row_group():
                    yield RowGroup(group, file, start)
                    start += group.row_groups[0].num_rows

    def _chunks_of(self, group: RowGroup, bar: Any) -> Iterator[Chunk]:
        size = min(max(CHUNK_CELLS // len(self.names), LEAST_CHUNK_ROWS), CHUNK_ROWS)
        index = self.index if self.labelled else pd.RangeIndex(self.rows)
        stored_names = [name for name in self.names if name not in self.folders] + _index_columns(index)
        start = group.start
        with _reading(group.fragment):
            for batch in group.fragment.to_batches(self.schema, stored_names, batch_size=size, batch_readahead=1):
                frame = self._frame(batch, np.full(len(batch), group.file), self.names)
                frame.index = index_of(batch, index, start)
                start += len(frame)
                yield Chunk.of(frame)
                bar.update(len(frame))


def _require(module: str) -> Any:
    return require(module, "parquet", "Reading Parquet")


def _locate(path: PathLike) -> tuple[Any, str]:
    """pyarrow's file system for a path or a URL, and the path within that."""
    systems = _require("pyarrow.fs")
    if is_url(path):
        system, location = systems.FileSystem.from_uri(path)
    else:
        system = systems.LocalFileSystem()
        location = Path(path).expanduser().resolve().as_posix()
    if system.get_file_info(location).type == systems.FileType.NotFound:
        raise InputError(f"There is no file or folder {str(path)!r}.")
    return system, location


def _open_dataset(system: Any, path: str) -> Any:
    """Its files are read through a small buffer, and not a whole row group at once."""
    datasets = _require("pyarrow.dataset")
    options = datasets.ParquetFragmentScanOptions(pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 20)
    file_format = datasets.ParquetFileFormat(default_fragment_scan_options=options)
    return datasets.dataset(path, format=file_format, filesystem=system)


def _index_columns(index: list[str] | pd.RangeIndex) -> list[str]:
    """The columns that hold a stored index. A range needs none."""
    return index if isinstance(index, list) else []


@contextmanager
def _reading(fragment: Any) -> Iterator[None]:
    """Turn pyarrow's errors into one that names the file."""
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{fragment.path} is damaged: {str(error).splitlines()[0]}") from error


def _folder_keys(path: str) -> dict[str, str | None]:
    """The name=value folders on a file's path. pyarrow's own reading of them takes "01" for 1 and "true" for text."""
    keys: dict[str, str | None] = {}
    for folder in path.split("/")[:-1]:
        if "=" in folder:
            name, text = map(unquote, folder.split("=", 1))
            keys[name] = None if text == MISSING_KEY else text
    return keys


def _typed(texts: pd.Series, pandas_type: str | None) -> Any:
    """A column from folders' names.

    It is True and False, or else a category: of numbers if each folder's name is a number's own spelling. What pandas
    wrote as text stays text.
    """
    distinct = texts.dropna().unique().tolist()
    labels = distinct
    if pandas_type not in ("unicode", "object"):
        if {text.lower() for text in distinct} <= {"true", "false"}:
            return texts.str.lower().map({"true": True, "false": False}).astype("boolean").array
        numbers = pd.to_numeric(distinct, errors="coerce").tolist()
        if all(text in (str(number), str(label_of(number))) for text, number in zip(distinct, numbers, strict=True)):
            labels = [label_of(number) for number in numbers]
    label_of_text = dict(zip(distinct, labels, strict=True))
    return pd.Categorical(texts.map(label_of_text), in_order(labels))
