import pytest
from support.models import MAKERS, make
from support.samples import labelled, tastes


@pytest.fixture(scope="session", params=MAKERS)
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def data():
    return labelled(tastes())


@pytest.fixture(scope="session")
def model(kind, data):
    return make(kind).fit(data)
