"""Changes to how sweeps run, for fixtures of any scope."""

from geopool.models.community.engine import tiers


def group_agents(monkeypatch):
    monkeypatch.setattr(tiers, "WORTH_GROUPING", 0)
    monkeypatch.setattr(tiers, "CAPACITIES", {8: 1})


def skip_self_check(monkeypatch):
    monkeypatch.setattr("geopool.sweeps.run.Runner.check", lambda *_: None)
