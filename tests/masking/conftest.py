import pytest

from tests.masking.cases import Values
from tracefence.masking import Masker
from tracefence.masking.declared import DECLARED
from tracefence.settings import Settings


@pytest.fixture
def values():
    return Values(0)


@pytest.fixture
def masker():
    return Masker(Settings())


@pytest.fixture(autouse=True)
def no_declaration_outlives_its_test():
    before = DECLARED.copy()
    yield
    DECLARED.clear()
    DECLARED.update(before)
