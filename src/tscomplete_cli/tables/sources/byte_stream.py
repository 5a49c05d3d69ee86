"""Loading of a file or standard input, as a Parquet snapshot or as the bytes of a text."""

import codecs
import io
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast
lazy import gzip
lazy import shutil
lazy import tempfile

import pyarrow as pa

from tscomplete_cli.errors import InputError
from tscomplete_cli.files.file_version import FileVersion
from tscomplete_cli.files.open_writers import monitor_writers
from tscomplete_cli.tables.limits import MAX_BYTES, MAX_COMPRESSION_RATIO, check_line_length

_PARQUET_MAGIC, _GZIP_MAGIC = b"PAR1", b"\x1f\x8b"
_UNSUPPORTED_FORMAT_BY_MAGIC = {
    b"PK\x03\x04": "a ZIP archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save the sheet as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it through zstdcat",
    b"\xfd7zXZ": "compressed with xz; pipe it through xzcat",
    b"BZh91AY": "compressed with bzip2; pipe it through bzcat",
}
_CHUNK_BYTES = 1 << 20
_MIN_DECOMPRESSION_LIMIT = 8 << 20
"""Up to this many bytes, any compression ratio is accepted. The value is a judgement."""
_MAX_IN_MEMORY_SNAPSHOT_BYTES = 8 << 20  # A few percent of the memory that the libraries take.


def load_source(source: Path | None, encoding: str | None) -> pa.NativeFile | bytes:
    """Return a snapshot of a Parquet file, or text converted from `encoding` to UTF-8. Gzip is decompressed.

    A `source` of None is standard input. With an `encoding` of None, the bytes are not converted.
    """
    if source is None:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("no input; name a file, or pipe a table in")
        with _reject_concurrent_change(sys.stdin.buffer, "standard input"):
            data = _read_stream(sys.stdin.buffer)
    else:
        try:
            with source.open("rb") as file, _reject_concurrent_change(file, str(source)):
                if source.is_file() and file.peek().startswith(_PARQUET_MAGIC):
                    return _create_snapshot(file)
                _check_size(os.fstat(file.fileno()).st_size, MAX_BYTES)
                data = _read_stream(file)
        except OSError as error:
            raise InputError(f"cannot read {source}: {error.strerror}") from None
    if data.startswith(_GZIP_MAGIC):
        data = _decompress_gzip(data)
    if data.startswith(_PARQUET_MAGIC) and b"\0" in data:
        return pa.BufferReader(data)
    text = _convert_to_utf8(data, encoding)
    if source is not None and source.is_file() and not text.endswith((b"\n", b"\r")):
        # A last cell of 12 may be the flushed part of 12.75.
        with monitor_writers(source) as has_writer:
            if has_writer():
                raise InputError(
                    f"{source} has no line terminator at its end, and another process has it open "
                    "for writing, so its last line may be incomplete; run again when it is closed"
                )
    return text


@contextmanager
def _reject_concurrent_change(file: BinaryIO, name: str) -> Iterator[None]:
    """Raise InputError if a regular file is written during the block, which reads it."""
    version = None
    with suppress(io.UnsupportedOperation):  # An in-memory stream has no descriptor.
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            version = FileVersion.from_file(file.fileno())
    yield
    if version and not version.has_same_content(FileVersion.from_file(file.fileno())):
        raise InputError(f"{name} changed while it was being read; run again, or read a copy")


def _create_snapshot(file: BinaryIO) -> pa.NativeFile:
    """Copy a Parquet file, which is decoded once for the fit and again for the output.

    A large file goes to an unnamed temporary file, or to memory if there is no space for one.
    """
    if os.fstat(file.fileno()).st_size > _MAX_IN_MEMORY_SNAPSHOT_BYTES:
        with suppress(OSError), tempfile.TemporaryFile() as snapshot:
            shutil.copyfileobj(file, snapshot, _CHUNK_BYTES)
            snapshot.seek(0)
            return pa.OSFile(os.dup(snapshot.fileno()))
        file.seek(0)
    return pa.BufferReader(file.read())


def _read_stream(stream: BinaryIO, max_bytes: int = MAX_BYTES) -> bytes:
    """Read `stream` to its end, checking the limits on size and line length after each chunk."""
    data, line_length = io.BytesIO(), 0
    while chunk := stream.read(_CHUNK_BYTES):
        data.write(chunk)
        line_length = 0 if b"\n" in chunk or b"\r" in chunk else line_length + len(chunk)
        check_line_length(line_length)
        _check_size(data.tell(), max_bytes)
    return data.getvalue()


def _check_size(size: int, max_bytes: int) -> None:
    if size > MAX_BYTES:
        raise InputError("the input is over the limit of 2 GB; split it, or name a Parquet file")
    if size > max_bytes:
        raise InputError(
            f"the input decompresses to over {MAX_COMPRESSION_RATIO} times its size, which is the limit; "
            "if it is a valid table, pipe it through gunzip"
        )


def _decompress_gzip(data: bytes) -> bytes:
    max_bytes = min(MAX_BYTES, max(_MIN_DECOMPRESSION_LIMIT, MAX_COMPRESSION_RATIO * len(data)))
    try:
        return _read_stream(cast(BinaryIO, gzip.GzipFile(fileobj=io.BytesIO(data))), max_bytes)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"the gzip input is damaged or truncated ({error})") from None


def _convert_to_utf8(data: bytes, encoding: str | None) -> bytes:
    for magic, description in _UNSUPPORTED_FORMAT_BY_MAGIC.items():
        if data.startswith(magic):
            raise InputError(f"the input is {description}")
    if encoding is not None:
        try:
            data = data.decode(get_codec_name(encoding)).encode()
        except UnicodeError as error:
            raise InputError(f"the input is not valid in --encoding {encoding}: {error}") from None
    if data.count(b"\0", 0, 256) > len(data[:256]) / 20:
        raise InputError(
            "the input is full of NUL bytes, so it is not UTF-8 text; "
            f"for a spreadsheet's Unicode text, give --encoding {_infer_wide_encoding(data)}"
        )
    return data


def _infer_wide_encoding(data: bytes) -> str:
    """Return the UTF-16 or UTF-32 codec that preserves the byte order of `data` and its byte order mark."""
    sample = data[:256]
    name = "utf-32" if sample.count(0) > 0.6 * len(sample) else "utf-16"
    if data.startswith(codecs.BOM_UTF16_LE):
        return name
    return f"{name}-be" if sample[::4].count(0) > len(sample) / 8 else f"{name}-le"


def get_codec_name(encoding: str) -> str:
    """Return the codec name without `-sig`, which would add a byte order mark to a file that had none."""
    return codecs.lookup(encoding).name.removesuffix("-sig")
