import pytest

from tests.masking.cases import Values
from tracefence.masking import Masker
from tracefence.settings import Settings


@pytest.fixture
def values():
    return Values(0)


@pytest.fixture
def masker():
    return Masker(Settings())
