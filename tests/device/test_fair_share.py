import threading
from collections import Counter
from types import SimpleNamespace

from lowtide.audio import RATE
from lowtide.audio.pushed import Pushed
from lowtide.config import Settings
from lowtide.device import daemon as module
from lowtide.device.sessions import fair_share
from lowtide.protocol.messages import Consent


def test_time_is_shared_equally_and_a_newcomer_has_saved_none_up(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(fair_share, "time", clock)
    share, costs = fair_share.FairShare(), {"heavy": 10, "light": 1, "late": 1}
    for waiting in (["heavy", "light"], ["heavy", "light", "late"]):
        used = Counter()
        for _ in range(300):
            with share.turn(waiting) as chosen:
                clock.now += costs[chosen]
                used[chosen] += costs[chosen]
        assert max(used.values()) - min(used[name] for name in waiting) <= costs["heavy"]


def test_other_work_waits_until_the_live_sessions_have_none(models, tmp_path, monkeypatch):
    monkeypatch.setattr(module.Models, "load", lambda _settings: models)
    monkeypatch.setattr(module, "_GIVE_WAY_S", 600)
    with module.Daemon(Settings(state_dir=tmp_path), None, many=True) as daemon:
        session = daemon._sessions.start(Consent(source="test"), source=Pushed(RATE, 1))
        file = threading.Thread(target=daemon.give_way, daemon=True)
        file.start()
        session.source.push(bytes(2 * RATE))
        monkeypatch.setattr(daemon._sessions, "step", lambda: file.join(0.02))  # so the audio still waits
        for _ in range(5):
            daemon._step()
        assert file.is_alive()
        monkeypatch.undo()
        while file.is_alive():
            daemon._step()
        assert not session.has_work
