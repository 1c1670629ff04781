import json

import pytest

from tests.masking.cases import Values, credential_cases, harmless_cases, personal_cases
from tracefence.masking import MASK, Masker
from tracefence.settings import Settings


def masked_exactly(masker, text, value):
    """Whether all of `value` is gone, the text around it is kept, and a second pass changes nothing."""
    masked, _ = masker.text(text)
    escaped = json.dumps(value)[1:-1]
    expected = {text.replace(form, "§") for form in (value, escaped, json.dumps(escaped)[1:-1])}
    return MASK.sub("§", masked) in expected and masker.text(masked) == (masked, frozenset())


@pytest.mark.parametrize("cases", [credential_cases, personal_cases])
def test_every_kind_is_masked_in_every_context(cases):
    masker = Masker(Settings())
    generated = [case for seed in range(8) for case in cases(Values(seed))]
    assert len(generated) > 7000
    assert [text for text, value in generated if not masked_exactly(masker, text, value)] == []


def test_look_alikes_are_left_alone():
    masker = Masker(Settings())
    generated = [text for seed in range(8) for text in harmless_cases(Values(seed))]
    assert len(generated) > 6000
    assert [text for text in generated if masker.text(text)[0] != text] == []
