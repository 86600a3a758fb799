import json

import distributed
import numpy as np
import polars as pl
from typer.testing import CliRunner

from ringwatch.cli.app import app


def test_replay_gives_the_same_alerts_on_a_cluster(cluster, tmp_path):
    returns = np.random.default_rng(0).standard_normal((1100, 90))
    returns[[3, 300, 600, 699], 55:] += 3 * np.random.default_rng(1).standard_normal(35)
    days = np.datetime64("2026-01-01") + np.arange(90)
    columns = {f"A{row}": 0.01 * series for row, series in enumerate(returns)}
    pl.DataFrame({"time": days} | columns).write_csv(tmp_path / "returns.csv")
    (tmp_path / "dask.toml").write_text(f'[compute]\ndask_scheduler = "{cluster.address}"\n')

    def replay(*options):
        arguments = ["replay", "--all", "--returns", tmp_path / "returns.csv", *options]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    def tasks_seen():
        with distributed.Client(cluster.address, set_as_default=False) as client:
            return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    local, before = replay(), tasks_seen()
    assert replay("--config", tmp_path / "dask.toml") == local
    assert tasks_seen() > before
    groups = [json.loads(line)["data"]["members"] for line in local.splitlines()]
    assert ["A3", "A300", "A600", "A699"] in groups
