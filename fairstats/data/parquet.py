"""A Parquet file or folder, streamed by pyarrow."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import Key, sorted_unless_ordered
from fairstats.data.sources import CHUNK_CELLS, CHUNK_ROWS, Chunk, Sequential
from fairstats.errors import InputError, require
from fairstats.files import PathLike


class Parquet(Sequential):
    """Files are read in the order of their names. Only `map` needs the rows' labels, and reads them."""

    labelled = False

    def __init__(self, path: PathLike) -> None:
        arrow = require("pyarrow", "parquet", "Reading Parquet")
        datasets = require("pyarrow.dataset", "parquet", "Reading Parquet")
        self.path = Path(path).expanduser().resolve()
        if not self.path.exists():
            raise InputError(f"There is no file or folder {str(path)!r}.")
        layout = datasets.ParquetFileFormat(default_fragment_scan_options=datasets.ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 20,
        ))  # fmt: skip
        folders = datasets.HivePartitioning.discover(infer_dictionary=True)  # categories, as pandas and Dask read them
        try:
            dataset = datasets.dataset(self.path, format=layout, partitioning=folders)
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
        self.names = data_columns(self.schema)
        self.unsorted = {name for schema in schemas[1:] for name in unsorted_categories(schema)}
        self.index = stored_index(schemas, self.rows)
        self.stamps = self._stamps()

    def _stamps(self) -> list[tuple[int, int] | None]:
        paths = (Path(fragment.path) for fragment in self.fragments)
        return [(path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None for path in paths]

    def verify(self) -> None:
        if self._stamps() != self.stamps:
            raise InputError(f"{self.path} has changed since the model was fitted to it. Fit again.")

    def select(self, names: Iterable[Key]) -> Parquet:
        narrowed = copy.copy(self)
        narrowed.names = self.check(names)
        return narrowed

    def map(self, compute: Callable[[Chunk], tuple[pd.Index, Array]], columns: Sequence[str]) -> pd.DataFrame:
        reader = copy.copy(self)
        reader.labelled = True
        return Sequential.map(reader, compute, columns)

    def _frame(self, batch: Any) -> pd.DataFrame:
        import pyarrow

        # The folder of a missing value puts a null among the categories, where pandas allows none.
        arrays = [
            array.dictionary_decode().dictionary_encode()
            if pyarrow.types.is_dictionary(array.type) and array.dictionary.null_count
            else array
            for array in batch.columns
        ]
        frame = pyarrow.record_batch(arrays, self.names).to_pandas(split_blocks=True, date_as_object=False)
        for name in self.unsorted.intersection(self.names):
            frame[name] = sorted_unless_ordered(frame[name])
        return frame

    def chunks(self) -> Iterator[Chunk]:
        import pyarrow
        from tqdm import tqdm

        self.verify()
        if not self.rows:
            yield Chunk.of(self.schema.empty_table().select(self.names).to_pandas(ignore_metadata=True))
        size, start = min(max(CHUNK_CELLS // len(self.names), 2048), CHUNK_ROWS), 0
        index = self.index if self.labelled else pd.RangeIndex(self.rows)
        names = [*self.names, *(index if isinstance(index, list) else [])]
        with tqdm(total=self.rows, desc=self.path.name, unit=" rows", unit_scale=True, delay=1, leave=False) as bar:
            for fragment in self.fragments:
                try:
                    # A row group at a time, because pyarrow's read-ahead otherwise grows with the file.
                    for group in fragment.split_by_row_group():
                        for batch in group.to_batches(self.schema, names, batch_size=size, batch_readahead=1):
                            frame = self._frame(batch.select(self.names))
                            frame.index = index_of(batch, index, start)
                            start += len(frame)
                            yield Chunk.of(frame)
                            bar.update(len(frame))
                except (pyarrow.ArrowException, OSError) as error:
                    raise InputError(f"{fragment.path} is damaged: {str(error).splitlines()[0]}") from error


def data_columns(schema: Any) -> list[str]:
    """An Arrow schema's columns, without those that only store a pandas index."""
    index = _index_entries(schema)
    return [name for name in schema.names if name not in index]


def unsorted_categories(schema: Any) -> list[str]:
    """Dictionary columns that pandas did not write, and whose order is therefore only that of their rows."""
    described = (schema.pandas_metadata or {}).get("columns", [])
    chosen = {column.get("field_name") for column in described if column.get("pandas_type") == "categorical"}
    unsorted = {field.name for field in schema if str(field.type).startswith("dictionary")} - chosen
    return [name for name in data_columns(schema) if name in unsorted]


def _index_entries(schema: Any) -> list[Any]:
    return list((schema.pandas_metadata or {}).get("index_columns", []))


def stored_index(schemas: Sequence[Any], rows: int) -> list[str] | pd.RangeIndex:
    """The index that pandas left with some tables: the columns that hold it in all, or a range. Else rows count up."""
    entries = _index_entries(schemas[0])
    if entries and all(entry in schema.names for schema in schemas for entry in entries):
        return entries
    if entries and isinstance(first := entries[0], dict):
        index = pd.RangeIndex(first["start"], first["stop"], first["step"], name=first["name"])
        if len(index) == rows:
            return index
    return pd.RangeIndex(rows)


def index_of(table: Any, stored: list[str] | pd.RangeIndex, start: int = 0) -> pd.Index:
    """The labels of a table's rows, which begin at row `start` of all."""
    if not isinstance(stored, list):
        return stored[start : start + len(table)]
    index = table.select(stored).to_pandas(ignore_metadata=True).set_index(stored).index
    return index.set_names([None if name.startswith("__index_level_") else name for name in stored])
