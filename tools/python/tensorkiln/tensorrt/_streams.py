"""Plans that a script reads and writes itself. They pass through host memory whole."""

from typing import Any

from ._callbacks import _missing

_CHUNK_BYTES = 1 << 24


class IStreamReader:
    def read(self, size: int) -> bytes:
        """Up to so many bytes: none at the end."""
        raise _missing(self, "read")


class IStreamReaderV2:
    def read(self, size: int, stream: int) -> bytes:
        raise _missing(self, "read")

    def seek(self, offset: int, where: Any) -> bool:
        """Kiln reads from the current position on, and never calls it."""
        raise _missing(self, "seek")


class IStreamWriter:
    def write(self, data: bytes) -> int:
        """Gives how many bytes it took."""
        raise _missing(self, "write")


def read_plan(source: Any) -> Any:
    """What a reader gives, or `source` itself if it is none."""
    if not isinstance(source, IStreamReader | IStreamReaderV2):
        return source
    arguments = (_CHUNK_BYTES, 0) if isinstance(source, IStreamReaderV2) else (_CHUNK_BYTES,)
    plan = bytearray()
    while chunk := source.read(*arguments):
        plan += chunk
    return plan


def write_plan(plan: bytearray | None, writer: IStreamWriter) -> bool:
    position = 0
    while plan is not None and position < len(plan):
        chunk = bytes(plan[position : position + _CHUNK_BYTES])
        taken = writer.write(chunk)
        if not isinstance(taken, int) or not 0 < taken <= len(chunk):
            raise OSError(f"the writer's write gave {taken!r} for {len(chunk)} bytes")
        position += taken
    return plan is not None
