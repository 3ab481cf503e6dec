"""Parquet files and folders of them, a row group at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from multiway.errors import InputError
from multiway.io.arrow import ArrowBatch, is_ordered, ordered_levels
from multiway.io.source import Batch, Coded, Declared, Request, Source, column_names, numbered

_BATCH_ROWS = 2**20
_BATCH_VALUES = 2**24
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class _PartitionBatch(ArrowBatch):
    """Rows of a file whose folders, named `column=value`, give further columns."""

    constants: Mapping[str, str | None]

    def coded(self, name: str) -> Coded:
        if name in self._columns:
            return super().coded(name)
        return Coded(np.zeros(self.size, np.int8), [self.constants[name]])


def parquet_source(origin: Path | bytes) -> Source:
    """The rows of a Parquet file, or of all those in a folder and below it."""
    files = _files(origin)
    first, partitions = next(iter(files.items()))
    with pq.ParquetFile(_opened(first)) as file:
        stored = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        declared = _declared(file)
    own = dict(zip(column_names(stored), stored, strict=True))

    def parts(request: Request) -> Iterator[Iterable[Batch]]:
        for path, constants in files.items():
            metadata = pq.read_metadata(_opened(path))
            schema = metadata.schema.to_arrow_schema()
            lacking = {*stored, *partitions} - {*schema.names, *constants}
            if lacking:
                raise InputError(f"{path!s} lacks the column {min(lacking)} that other files have")
            noun = f"{path.name}, row" if isinstance(path, Path) and len(files) > 1 else "row"
            start = 1
            for group in range(metadata.num_row_groups):
                yield _batches(path, metadata, group, own, constants, request, noun, start)
                start += metadata.row_group(group).num_rows

    return Source([*own, *(name for name in partitions if name not in own)], parts, declared)


def _files(origin: Path | bytes) -> dict[Path | bytes, dict[str, str | None]]:
    if not (isinstance(origin, Path) and origin.is_dir()):
        return {origin: {}}
    files: dict[Path | bytes, dict[str, str | None]] = {}
    for path in sorted(origin.rglob("*")):
        *folders, _ = steps = path.relative_to(origin).parts
        hidden = any(step.startswith((".", "_")) for step in steps)
        if path.is_file() and not hidden and path.suffix.lower() in (".parquet", ".pq", ".parq"):
            pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
            files[path] = {name: None if value == _HIVE_NULL else value for name, value in pairs}
    if not files:
        raise InputError("it is a folder without Parquet files")
    return files


def _opened(path: Path | bytes) -> Any:
    return pa.BufferReader(path) if isinstance(path, bytes) else pa.OSFile(str(path))


def _declared(file: Any) -> dict[str, Declared]:
    ordered = [field.name for field in file.schema_arrow if is_ordered(field.type)]
    batch = next(file.iter_batches(1, columns=ordered), None) if ordered else None
    return {} if batch is None else ordered_levels(column_names(ordered), batch)


def _batches(
    path: Path | bytes,
    metadata: Any,
    group: int,
    own: Mapping[str, str],
    constants: Mapping[str, str | None],
    request: Request,
    noun: str,
    start: int,
) -> Iterator[Batch]:
    names: Sequence[str] = [name for name in request.columns if name in own] or [*own][:1]
    stored = [own[name] for name in names]
    size = min(_BATCH_ROWS, _BATCH_VALUES // len(names))
    with _opened(path) as handle:
        file = pq.ParquetFile(handle, metadata=metadata, read_dictionary=stored, pre_buffer=False)
        for rows in file.iter_batches(size, [group], stored, use_threads=False):
            columns = {name: rows.column(own[name]) for name in names}
            batch = _PartitionBatch(columns, len(rows), numbered(noun, start))
            batch.constants = constants
            yield batch
            start += len(rows)
