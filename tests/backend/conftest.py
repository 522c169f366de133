import pytest

from rig import Collector, Postgres, Webhook


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/fleet.sqlite3"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def webhook():
    with Webhook() as hook:
        yield hook


@pytest.fixture
def collector(mosquitto, tmp_path):
    def ringing(url, notifiers, *arguments):
        (file := tmp_path / "notify.txt").write_text("\n".join(notifiers))
        return Collector(mosquitto.url, url, tmp_path, "--notify-file", file, *arguments)

    return ringing
