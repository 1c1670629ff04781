import json
import re
import sysconfig
from pathlib import Path

import pytest

from tests.masking.cases import Values, credential_cases, harmless_cases, personal_cases, written_cases
from tracefence.masking import MASK


def masked_exactly(masker, text, value):
    """Whether all of `value` is gone, the text around it is kept, and a second pass changes nothing."""
    masked, _ = masker.text(text)
    escaped = json.dumps(value)[1:-1]
    expected = {text.replace(form, "§") for form in (value, escaped, json.dumps(escaped)[1:-1])}
    return MASK.sub("§", masked) in expected and masker.text(masked) == (masked, frozenset())


@pytest.mark.parametrize("cases", [credential_cases, personal_cases])
def test_every_kind_is_masked_in_every_context(masker, cases):
    generated = [case for seed in range(8) for case in cases(Values(seed))]
    assert len(generated) > 7000
    assert [text for text, value in generated if not masked_exactly(masker, text, value)] == []


def test_look_alikes_are_left_alone(masker):
    generated = [text for seed in range(8) for text in harmless_cases(Values(seed))]
    assert len(generated) > 6000
    assert [text for text in generated if masker.text(text)[0] != text] == []


@pytest.mark.parametrize("seed", range(5))
def test_secrets_are_masked_as_people_and_programs_write_them(masker, seed):
    wrong = []
    for case in written_cases("sensitive.txt", Values(seed)):
        masked = MASK.sub("§", masker.text(re.sub("[«»]", "", case))[0])
        # A number in JSON gains quotes.
        if masked.replace('"§"', "§") != re.sub("(?s)«.*?»", "§", case).replace('"§"', "§"):
            wrong.append((case, masked))
    assert wrong == []


@pytest.mark.parametrize("seed", range(5))
def test_code_prose_and_identifiers_are_left_alone(masker, seed):
    assert [case for case in written_cases("harmless.txt", Values(seed)) if masker.text(case)[1]] == []


@pytest.mark.parametrize("module", ["tokenize", "netrc", "getpass", "secrets", "ssl", "uuid", "configparser"])
def test_source_code_about_secrets_keeps_all_but_its_authors_addresses(masker, module):
    source = Path(sysconfig.get_path("stdlib"), f"{module}.py").read_text("utf-8")
    assert masker.text(source)[1] <= {"email"}
