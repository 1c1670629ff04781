"""What holds for every text. It is made of the pieces that the rules look for, cut and joined at random."""

import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.masking.cases import Values, written_cases
from tracefence.masking import Masker
from tracefence.settings import Settings

VALUES = Values(0)
CASES = [
    re.sub("[«»]", "", case)
    for file in ("sensitive.txt", "harmless.txt")
    for case in written_cases(file, VALUES)
]
SIGNS = [
    *"\ud800\0\\\"'`[]{}()<>@=:;,.|/%&*#+- \t\n１，中😀",
    "\\u",
    "\\u5bc6",
    "\\n",
    "-----",
    "****",
    "密码",
]
SECRETS = [*VALUES.shaped_credentials(), VALUES.email(), VALUES.id_number(), f"+86 {VALUES.mobile()}"]

pieces = st.builds(
    lambda case, start, length: case[start:][:length] or case,
    st.sampled_from(CASES),
    st.integers(0, 30),
    st.integers(1, 200),
)
texts = st.lists(pieces | st.sampled_from(SIGNS) | st.text(max_size=3), max_size=8).map("".join)
gaps = st.sampled_from(["\n", "，", "中", "\t"])


@pytest.mark.parametrize("mask", ["tag", "partial"])
@settings(max_examples=500)
@given(texts)
def test_no_rule_fails_and_once_is_enough(mask, text):
    masker = Masker(Settings(mask=mask))
    with mock.patch("tracefence.masking.scanner.warn") as warn:  # of a rule that raises
        masked, _ = masker.text(text)
    warn.assert_not_called()
    assert masker.text(masked) == (masked, frozenset())


@settings(max_examples=500)
@given(texts, gaps, st.sampled_from(SECRETS), gaps, texts)
def test_a_secret_with_a_shape_survives_in_no_surrounding(masker, before, left, secret, right, after):
    middle = secret[len(secret) // 2 - 5 :][:10]
    assert middle not in masker.text(before + left + secret + right + after)[0]
