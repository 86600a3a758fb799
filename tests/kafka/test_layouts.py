import json
import random
from typing import Annotated

import msgspec
import pytest

from ringwatch.feeds import layouts
from ringwatch.feeds.layouts import TableReader

SMALL = Annotated[float, msgspec.Meta(ge=-1, le=9)]


def message(table, **others):
    return json.dumps({"time": "2026-01-05", "returns": table, **others}).encode()


def practised(ids):
    reader = TableReader("returns", SMALL)
    for _ in range(40):
        reader.read(message(dict.fromkeys(ids, 0.5)))
    return reader


def test_repeated_ids_are_not_made_again():
    reader = practised(["a", "b"])
    first, second = (reader.read(message({"a": value, "b": 2})) for value in (0.25, -1))
    assert first.ids is second.ids
    assert (second.time, second.ids, second.values.tolist()) == ("2026-01-05", ["a", "b"], [-1, 2])


@pytest.mark.parametrize("odd", ["é", 'say "x"', "back\\slash", "\n", "time", "id0", "class", ""])
def test_any_change_to_a_practised_table_is_read_as_written(odd):
    rng, ids = random.Random(0), ["a", odd, "c", "d"]
    for changed in ids, ids[:-1], ids[1:], [*ids, "e"], ["a", "d", "c", odd], ["a", "x", "c", "d"]:
        table = {name: rng.uniform(-1, 1) for name in changed}
        read = practised(ids).read(message(table))
        assert dict(zip(read.ids, read.values.tolist(), strict=True)) == table


def test_the_last_of_a_repeated_id_wins():
    read = practised(["a", "b"]).read(b'{"time": 1, "returns": {"a": 1, "b": 2, "a": 3}}')
    assert (read.ids, read.values.tolist()) == (["a", "b"], [3, 2])


@pytest.mark.parametrize(
    "bad",
    [
        *(message({"a": 0, "b": value}) for value in (-2, None, "1", True, float("nan"))),
        *(message({}), message({"a": 0, "b": 0}, more=1), message({"a": 0, "b": 0})[:-1], b""),
    ],
)
def test_a_practised_reader_still_refuses_what_is_not_plain(bad):
    with pytest.raises(ValueError):
        practised(["a", "b"]).read(bad)


def test_ever_new_ids_are_not_all_kept(monkeypatch):
    monkeypatch.setattr(layouts, "_MOST_IDS_KEPT", 50)
    reader = TableReader("returns", SMALL)
    for number in range(200):
        reader.read(message({str(number): 0, "b": 0}))
    assert len(reader._layouts) <= 25
