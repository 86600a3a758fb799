"""Kills, failovers, late vendors and restores on three brokers, against a replay of the data."""

import argparse
import sys
import tempfile
from pathlib import Path

from harness.broker import Broker, Cluster
from harness.fault_trial import Trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=300, help="of the daemon; at least 10")
    parser.add_argument("--failovers", type=int, default=3, help="kills of a leading broker")
    parser.add_argument("--one-broker", action="store_true", help="which is restarted instead")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    kills, brokers = arguments.kills, Broker if arguments.one_broker else Cluster
    with tempfile.TemporaryDirectory() as folder, brokers(folder) as started:
        trial = Trial(started, Path(folder), arguments.seed)
        outcome = trial.run(kills, arguments.failovers, kills // 10, restores=kills // 30 + 1)
    for name, count in vars(outcome).items():
        print(f"{name.replace('_', ' ')}: {dict(count) if name == 'alerts' else count}")
    sys.exit(not outcome.sound)


if __name__ == "__main__":
    main()
