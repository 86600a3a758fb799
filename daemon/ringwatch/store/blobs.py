"""Working state as checksummed bytes. SQLite alone would not notice a flipped bit in a blob."""

import io
import zlib
from array import array
from sys import intern

import msgspec
import numpy as np

from ringwatch.detectors.detection import Memo
from ringwatch.feeds.holdings.book import Portfolio
from ringwatch.feeds.returns.bar_values import Entries
from ringwatch.store.database import DamagedState

_read_entries = msgspec.msgpack.Decoder(tuple[bytes, bytes, bytes]).decode
_read_portfolio = msgspec.msgpack.Decoder(
    tuple[int, int, list[str], bytes, dict[str, int] | None]
).decode


def pack_entries(entries: Entries) -> bytes:
    return _seal(msgspec.msgpack.encode([column.tobytes() for column in entries]))


def unpack_entries(sealed: bytes) -> Entries:
    rows, offsets, values = _read_entries(_unseal(sealed))
    return Entries(
        np.frombuffer(rows, np.int32),
        np.frombuffer(offsets, np.int32),
        np.frombuffer(values, np.float32),
    )


def pack_portfolio(held: Portfolio) -> bytes:
    fields = held.bar, held.whole_at, held.instruments, held.weights.tobytes(), held.edited_at
    return _seal(msgspec.msgpack.encode(fields))


def unpack_portfolio(sealed: bytes) -> Portfolio:
    bar, whole_at, instruments, weights, edited_at = _read_portfolio(_unseal(sealed))
    return Portfolio(bar, whole_at, list(map(intern, instruments)), array("d", weights), edited_at)


def pack_memo(memo: Memo) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **memo)
    return _seal(buffer.getvalue())


def unpack_memo(sealed: bytes) -> Memo:
    return dict(np.load(io.BytesIO(_unseal(sealed)), allow_pickle=False))


def _seal(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4) + payload


def _unseal(sealed: bytes) -> memoryview:
    payload = memoryview(sealed)[4:]
    if zlib.crc32(payload).to_bytes(4) != sealed[:4]:
        raise DamagedState("a checksum does not match")
    return payload
