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


class RowGroup(NamedTuple):
    """Rows that a file stores together. `start` is the position of the first among all the files' rows."""

    fragment: Any
    file: int
    start: int


class Parquet(Sequential):
    """Files are read in the order of their names. Only `map` needs the rows' labels, and reads them.

    `folders` holds the columns that are in the folders' names alone, with a value for each file.
    """

    labelled = False

    def __init__(self, path: PathLike) -> None:
        arrow, datasets, systems = (
            require(f"pyarrow{part}", "parquet", "Reading Parquet") for part in ("", ".dataset", ".fs")
        )
        layout = datasets.ParquetFileFormat(default_fragment_scan_options=datasets.ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 20,
        ))  # fmt: skip
        try:
            self.system, self.path = systems.LocalFileSystem(), Path(path).expanduser().resolve().as_posix()
            if is_url(path):
                self.system, self.path = systems.FileSystem.from_uri(path)
            if self.system.get_file_info(self.path).type == systems.FileType.NotFound:
                raise InputError(f"There is no file or folder {str(path)!r}.")
            dataset = datasets.dataset(self.path, format=layout, filesystem=self.system)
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
        keys = pd.DataFrame(
            [_keys(each.path.removeprefix(self.path.rstrip("/"))) for each in self.fragments], dtype=object
        )
        self.folders = {
            name: _typed(keys[name], self.types.get(name)) for name in keys if name not in self.schema.names
        }
        self.names = [*data_columns(self.schema), *self.folders]
        self.index = stored_index(schemas, self.rows)
        self.stamps = self._stamps()

    def _stamps(self) -> list[tuple[int | None, int | None]]:
        return [(info.size, info.mtime_ns) for info in self.system.get_file_info([at.path for at in self.fragments])]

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

    def _frame(self, table: Any, files: Array, names: Sequence[Any], **options: Any) -> pd.DataFrame:
        """`files` says which file each row came from."""
        stored = table.select([name for name in names if name not in self.folders])
        frame = stored.to_pandas(split_blocks=True, date_as_object=False, ignore_metadata=True, **options)
        frame = frame if stored.num_columns else pd.DataFrame(index=pd.RangeIndex(len(files)))
        for field in stored.schema:
            if not options and (
                str(field.type).startswith("dictionary") or self.types.get(field.name) == "categorical"
            ):
                frame[field.name] = restored(frame[field.name], field, self.types.get(field.name))
        return frame.assign(**{name: self.folders[name].take(files) for name in names if name in self.folders})

    def read(self, verbatim: bool) -> pd.DataFrame:
        """Every row, with any stored index as columns. `verbatim` keeps Arrow's types, which lose nothing."""
        import pyarrow

        tables = [fragment.to_table(self.schema) for fragment in self.fragments]
        files = np.repeat(np.arange(len(tables)), list(map(len, tables)))
        table = pyarrow.concat_tables(tables or [self.schema.empty_table()])
        names = [*(self.index if isinstance(self.index, list) else []), *self.names]
        return self._frame(table, files, names, **({"types_mapper": pd.ArrowDtype} if verbatim else {}))

    def chunks(self) -> Iterator[Chunk]:
        with self._bar() as bar:
            for group in self._row_groups():
                yield from self._chunks_of(group, bar)
        if not self.rows:
            yield Chunk.of(self._frame(self.schema.empty_table(), np.zeros(0, dtype=int), self.names))

    def reduce(self, summarise: Callable[[Chunk], T | None], merge: Callable[[T, T], T] = operator.add) -> T | None:
        """Threads take a row group each. They go in rounds, so that few summaries wait to be merged."""
        if not self.rows:
            return super().reduce(summarise, merge)
        with self._bar() as bar:

            def of_group(group: RowGroup) -> T | None:
                return merge_all(merge, map(summarise, self._chunks_of(group, bar)))

            groups = self._row_groups()
            rounds = iter(lambda: list(islice(groups, 2 * thread_count())), [])
            return merge_all(merge, chain.from_iterable(in_threads(of_group, some) for some in rounds))

    def _bar(self) -> Any:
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
        size, start = min(max(CHUNK_CELLS // len(self.names), 2048), CHUNK_ROWS), group.start
        index = self.index if self.labelled else pd.RangeIndex(self.rows)
        names = [name for name in self.names if name not in self.folders] + (index if isinstance(index, list) else [])
        with _reading(group.fragment):
            for batch in group.fragment.to_batches(self.schema, names, batch_size=size, batch_readahead=1):
                frame = self._frame(batch, np.full(len(batch), group.file), self.names)
                frame.index = index_of(batch, index, start)
                start += len(frame)
                yield Chunk.of(frame)
                bar.update(len(frame))


@contextmanager
def _reading(fragment: Any) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{fragment.path} is damaged: {str(error).splitlines()[0]}") from error


def _keys(path: str) -> dict[str, str | None]:
    """The name=value folders on a file's path. pyarrow's own reading of them takes "01" for 1 and "true" for text."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in path.split("/")[:-1] if "=" in folder)
    return {name: None if text == "__HIVE_DEFAULT_PARTITION__" else text for name, text in pairs}


def _typed(texts: pd.Series, pandas_type: str | None) -> Any:
    """True and False, or else a category: of numbers if each folder's name is a number's own spelling."""
    known = texts.dropna().unique().tolist()
    labels = dict(zip(known, known, strict=True))
    if pandas_type not in ("unicode", "object"):
        if {text.lower() for text in known} <= {"true", "false"}:
            return texts.str.lower().map({"true": True, "false": False}).astype("boolean").array
        numbers = pd.to_numeric(known, errors="coerce").tolist()
        if all(text in (str(number), str(label_of(number))) for text, number in zip(known, numbers, strict=True)):
            labels = dict(zip(known, map(label_of, numbers), strict=True))
    return pd.Categorical(texts.map(labels), in_order(labels.values()))
