"""A Parquet file or folder, streamed by pyarrow."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from fairstats.design.sources import CHUNK_CELLS, CHUNK_ROWS, Chunk, Sequential
from fairstats.errors import InputError, require
from fairstats.files import PathLike


class Parquet(Sequential):
    """Rows are numbered from 0, in the order of the files' names."""

    def __init__(self, path: PathLike) -> None:
        arrow = require("pyarrow", "parquet", "Reading Parquet")
        datasets = require("pyarrow.dataset", "parquet", "Reading Parquet")
        self.path = Path(path).expanduser().resolve()
        if not self.path.exists():
            raise InputError(f"There is no file or folder {str(path)!r}.")
        layout = datasets.ParquetFileFormat(default_fragment_scan_options=datasets.ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 20,
        ))  # fmt: skip
        try:
            dataset = datasets.dataset(self.path, format=layout, partitioning="hive")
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
        self.stamps = self._stamps()

    def _stamps(self) -> list[tuple[int, int] | None]:
        paths = (Path(fragment.path) for fragment in self.fragments)
        return [(path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None for path in paths]

    def verify(self) -> None:
        if self._stamps() != self.stamps:
            raise InputError(f"{self.path} has changed since the model was fitted to it. Fit again.")

    def select(self, names: Iterable[str]) -> Parquet:
        narrowed = copy.copy(self)
        narrowed.names = self.check(names)
        return narrowed

    def chunks(self) -> Iterator[Chunk]:
        import pyarrow
        from tqdm import tqdm

        self.verify()
        if not self.rows:
            yield Chunk.of(self.schema.empty_table().select(self.names).to_pandas(ignore_metadata=True))
        size, start = min(max(CHUNK_CELLS // len(self.names), 2048), CHUNK_ROWS), 0
        with tqdm(total=self.rows, desc=self.path.name, unit=" rows", unit_scale=True, delay=1, leave=False) as bar:
            for fragment in self.fragments:
                try:
                    # A row group at a time, because pyarrow's read-ahead otherwise grows with the file.
                    for group in fragment.split_by_row_group():
                        for batch in group.to_batches(self.schema, self.names, batch_size=size, batch_readahead=1):
                            frame = batch.to_pandas(split_blocks=True, ignore_metadata=True, date_as_object=False)
                            frame.index = pd.RangeIndex(start, start + len(frame))
                            start += len(frame)
                            yield Chunk.of(frame)
                            bar.update(len(frame))
                except (pyarrow.ArrowException, OSError) as error:
                    raise InputError(f"{fragment.path} is damaged: {str(error).splitlines()[0]}") from error


def data_columns(schema: Any) -> list[str]:
    """An Arrow schema's columns, without those that only store a pandas index."""
    stored_index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name not in stored_index]
