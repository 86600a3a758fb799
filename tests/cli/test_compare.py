import pytest

from ringwatch.errors import UserError


def statuses(answer):
    return {name: part["status"] for name, part in answer["detectors"].items()}


def test_a_ring_is_related_under_the_detector_that_can_see_it(ringwatch, market):
    (answer,) = ringwatch("compare", *market.returns_ring[:3], *market.inputs, "--json").json
    assert answer["related"] is True
    assert (statuses(answer)["returns"], statuses(answer)["holdings"]) == ("related", "unrelated")
    assert answer["detectors"]["returns"]["p_value"] < 1e-6


def test_the_rest_of_a_ring_does_not_make_two_of_its_members_ordinary(ringwatch, market):
    (answer,) = ringwatch("compare", *market.returns_ring[:2], *market.inputs[:2], "--json").json
    assert answer["detectors"]["returns"]["p_value"] < 1e-6


def test_no_is_an_answer_too(ringwatch, market):
    result = ringwatch("compare", "000001", "000030", *market.inputs)
    assert result.stdout.splitlines()[-1] == "Nothing here shows that these accounts are related."


def test_until_gives_what_was_known_then_from_files_and_from_state(ringwatch, market, tmp_path):
    ringwatch("replay", *market.inputs[:2], "--state", tmp_path)
    question = "compare", *market.returns_ring, "--json", "--until", market.return_rows[70][0]
    (answer,) = ringwatch(*question, *market.inputs[:2]).json
    assert answer["related"] is False
    assert ringwatch(*question, "--state", tmp_path).json == [answer]


@pytest.mark.parametrize(
    ("accounts", "message"),
    [(["000001", "1"], "no recent data for '1'"), (["000001", "000001"], "different accounts")],
)
def test_a_mistake_in_the_ids_is_named(ringwatch, market, accounts, message):
    with pytest.raises(UserError, match=message):
        ringwatch("compare", *accounts, *market.inputs)
