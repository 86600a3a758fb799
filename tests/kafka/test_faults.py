import pytest

from harness.fault_trial import Trial

pytestmark = pytest.mark.xdist_group("kafka")


def test_kills_a_late_vendor_and_a_restore_leave_the_alerts_of_a_replay(broker, tmp_path):
    trial = Trial(broker, tmp_path, seed=1, history=50)
    outcome = trial.run(kills=4, broker_kills=1, late_vendors=1, restores=1, last_bar=170)
    assert outcome.sound, outcome
    assert outcome.alerts.keys() == {"returns", "holdings", "trades"}
    assert (outcome.broker_kills, outcome.late_vendors, outcome.restores) == (1, 1, 1)
