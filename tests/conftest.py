import os

import pytest

from lowtide.audio.files import load_audio
from lowtide.runtime.models import Models
from lowtide.sample import SAMPLE
from rig import GUARDED, Mosquitto, Room, Subscriber


@pytest.fixture(scope="session", autouse=True)
def no_settings_from_the_shell():
    for name in [name for name in os.environ if name.startswith("LOWTIDE_") and name != "LOWTIDE_CACHE_DIR"]:
        del os.environ[name]


@pytest.fixture(scope="session")
def models():
    return Models.load()


@pytest.fixture(scope="session")
def speech():
    return load_audio(SAMPLE)


@pytest.fixture
def mosquitto():
    with Mosquitto(GUARDED) as broker:
        yield broker


@pytest.fixture
def subscriber(mosquitto):
    with Subscriber(mosquitto.port) as client:
        yield client


@pytest.fixture
def room():
    with Room() as pulse:
        yield pulse
