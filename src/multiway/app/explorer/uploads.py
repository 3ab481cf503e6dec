"""The limits on an upload, packed and unpacked."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from contextlib import suppress
from pathlib import PurePosixPath

from multiway.errors import LimitError
from multiway.limits import check_limit
from multiway.text import printable

MAX_UPLOAD_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 300_000_000
MAX_PARQUET_VALUES = 300_000_000

TOO_LARGE = "name the file on the command line instead: multiway explore FILE"

_LONGEST_NAME = 200
_PACKED = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}


def upload_name(given: str) -> str:
    """The last part of a name. It labels the contents and tells their format, nothing more."""
    return printable(PurePosixPath(given.replace("\\", "/")).name)[-_LONGEST_NAME:] or "upload"


def check_unpacked(content: bytes, name: str) -> None:
    """Refuse a small file that holds too much. What is wrong with a broken one, `read` says."""
    file = io.BytesIO(content)
    with suppress(OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
        if content.startswith(b"PAR1"):
            import pyarrow.parquet as pq

            layout = pq.read_metadata(file)
            groups = [layout.row_group(group) for group in range(layout.num_row_groups)]
            values = sum(group.num_rows for group in groups) * layout.num_columns
            check_limit("values in an upload", values, MAX_PARQUET_VALUES, TOO_LARGE)
            _check_size(sum(group.total_byte_size for group in groups))
        elif zipfile.is_zipfile(file):
            _check_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        for mark, module in _PACKED.items():
            if content.startswith(mark) or (module is lzma and name.lower().endswith(".xz")):
                with module.open(io.BytesIO(content)) as unpacked:
                    _check_size(unpacked.seek(MAX_UNPACKED_BYTES + 1))


def _check_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        limit = f"the limit of {MAX_UNPACKED_BYTES:,} bytes"
        raise LimitError(f"the upload unpacks to more than {limit}; {TOO_LARGE}")
