import signal

import pytest
from hypothesis import HealthCheck, settings
from support import postgres
from support.models import MAKERS, make
from support.samples import labelled, tastes
from support.timed import Timed, timed_frame

import tallyrec
from tallyrec.models import loading

# The first example of a property may compile a kernel.
settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", params=MAKERS)
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def data():
    return labelled(tastes())


@pytest.fixture(scope="session")
def model(kind, data):
    return make(kind).fit(data)


@pytest.fixture
def timed(monkeypatch):
    """A fitted `Timed`, whose files `load` opens for the length of the test."""
    model_class = loading.model_class
    monkeypatch.setattr(loading, "MODELS", [*loading.MODELS, "timed"])
    monkeypatch.setattr(loading, "model_class", lambda name: Timed if name == "timed" else model_class(name))
    return Timed().fit(tallyrec.Interactions.from_frame(timed_frame()).with_names({"b": "Beans"}))


@pytest.fixture
def ctrl_c():
    """SIGINT raises KeyboardInterrupt, even if the tests run as a background job, which ignores it."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture(scope="session")
def postgres_server():
    if postgres.PROGRAMS is None:
        pytest.skip("needs PostgreSQL")
    with postgres.running() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """The address of an empty database."""
    import psycopg

    with psycopg.connect(postgres_server.url) as connection:
        connection.execute("DROP SCHEMA IF EXISTS public, sales CASCADE; CREATE SCHEMA public")
    return postgres_server.url
