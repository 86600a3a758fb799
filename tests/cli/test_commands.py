import os
import pty
import random
import subprocess
from contextlib import suppress

import pytest

from docs.write_settings import PAGE, page
from harness.daemon import RINGWATCH
from ringwatch.errors import UserError


def test_replay_reports_both_rings_and_counts_what_it_held_back(ringwatch, market):
    result = ringwatch("replay", *market.inputs)
    assert len(result.json) == len(result.stdout.splitlines())
    latest = {alert["data"]["detector"]: alert["data"]["members"] for alert in result.json}
    assert latest == {"returns": market.returns_ring, "holdings": market.holdings_ring}
    assert "1 existing from the start" in result.stderr

    everything = ringwatch("replay", "--all", *market.inputs).json
    (held,) = [alert for alert in everything if alert not in result.json]
    assert (held["type"], held["data"]["members"]) == ("ringwatch.group.existing", market.sisters)


def test_reordered_rows_change_no_alert(ringwatch, market):
    inputs = []
    for flag, (header, *rows) in ("returns", market.return_rows), ("holdings", market.holding_rows):
        random.Random(1).shuffle(rows)
        inputs += [f"--{flag}", market.write(f"shuffled-{flag}.csv", [header, *rows])]
    assert ringwatch("replay", *inputs).json == ringwatch("replay", *market.inputs).json


def test_a_replay_carries_on_from_its_state(ringwatch, market, tmp_path):
    whole = market.inputs[:2]
    start = "--returns", market.write("start.csv", market.return_rows[:76])
    steps = [ringwatch("replay", *part, "--state", tmp_path).json for part in (start, whole, whole)]
    assert steps[0] + steps[1] == ringwatch("replay", *whole).json != []
    assert steps[2] == []


def test_scan_lists_every_group_with_known_relations_last(ringwatch, market):
    groups = ringwatch("scan", "--json", *market.inputs, "--accounts", market.accounts).json
    assert sorted(group["members"] for group in groups[:2]) == [
        market.returns_ring,
        market.holdings_ring,
    ]
    assert [group["members"] for group in groups[2:]] == [market.sisters]
    assert [bool(group["suppressed"]) for group in groups] == [False, False, True]


def test_the_table_shows_names_as_text(ringwatch, market):
    table = ringwatch("scan", *market.inputs, "--accounts", market.accounts).stdout
    assert table.startswith("GROUP ")
    assert r"000003  基金 [red]000003\x1b[2J" in table
    assert "\x1b" not in table


def test_too_short_a_history_is_not_passed_off_as_a_quiet_market(ringwatch, market):
    result = ringwatch("scan", "--returns", market.write("short.csv", market.return_rows[:9]))
    assert "The returns detector did not run" in result.stderr


def test_one_mistyped_year_is_not_passed_off_as_a_quiet_market(ringwatch, market):
    typo = market.write("typo.csv", [*market.holding_rows, ["2022-03-29", "000001", "S1", 5]])
    with pytest.raises(UserError, match="dated 2022-03-29, which makes 39 portfolios stale"):
        ringwatch("scan", "--holdings", typo)


def test_explain_reads_files_or_state(ringwatch, market, tmp_path):
    ringwatch("replay", *market.inputs, "--state", tmp_path)
    member, *others = market.returns_ring
    for source in market.inputs, ["--state", tmp_path]:
        (answer,) = ringwatch("explain", member, "--json", *source).json
        returns = answer["detectors"]["returns"]
        assert [group["members"] for group in returns["groups"]] == [market.returns_ring]
        assert sorted(near["account"] for near in returns["nearest"][:4]) == others
        assert "Left out." in ringwatch("explain", market.flat, *source).stdout
        with pytest.raises(UserError, match="leading zeros"):
            ringwatch("explain", "3", *source)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["scan"], "--returns"),
        (["replay", "--returns", "absent.csv"], "absent.csv"),
        (["check-config", "absent.toml"], "absent.toml"),
        (["explain", "a"], "holds no state"),
    ],
)
def test_a_mistake_is_one_message(tmp_path, arguments, message):
    done = subprocess.run([RINGWATCH, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_terminal_gets_a_progress_bar_and_stdout_stays_clean(ringwatch, market):
    expected = ringwatch("replay", *market.inputs).stdout
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [RINGWATCH, "replay", *market.inputs],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        text=True,
    ) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how a terminal says that the program has ended
            while chunk := os.read(screen, 4096):
                shown += chunk
        assert process.stdout.read() == expected
    os.close(screen)
    assert b"Replaying" in shown


def test_the_settings_page_is_current():
    assert PAGE.read_text("utf-8") == page(), "run: python -m docs.write_settings"
