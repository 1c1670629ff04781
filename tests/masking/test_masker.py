import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, quote_plus

import pytest

from tests.masking.cases import FULL_WIDTH, Values, in_fours
from tests.support import run_python
from tracefence.masking import CREDENTIAL_KINDS, MASK, Masker, redact
from tracefence.masking.scanner import _LONGEST_CLUE, _PIECE
from tracefence.settings import Settings, state_folder

CARD = Values(1).card()
SPELLINGS = [
    ["13812345678", "+86 138 1234 5678", "0086-138-1234-5678", "8613812345678", "１３８１２３４５６７８"],
    ["(415) 555-2671", "+1 415 555 2671", "1-415-555-2671", "415.555.2671", "+14155552671"],
    ["+44 20 7946 0958", "020 7946 0958", "+44 (0)20 7946 0958", "0044 20 7946 0958"],
    ["li.wei@example.com", "Li.Wei@EXAMPLE.COM", "li.wei%40example.com", "li.wei＠example.com"],
    ["ann@qq.com", "ann[at]qq[dot]com", "Ann AT qq DOT com", "ann (at) qq.com", "ann@qq[.]com", "ann#qq.com"],
    ["11010119900307123X", "11010119900307123x", "110101 19900307 123X"],
    [CARD, in_fours(CARD, " "), in_fours(CARD, "-"), CARD.translate(FULL_WIDTH)],
]


def test_the_tag_of_a_value_never_changes(masker):
    """Old logs are searched by it."""
    assert masker.text("13812345678 li.wei@example.com") == (
        "[phone:645018ca3b65] [email:d7335235d846]",
        {"phone", "email"},
    )
    assert masker.key_id == "b014d8493477"


@pytest.mark.parametrize("spellings", SPELLINGS)
def test_every_spelling_of_a_value_has_one_mask(masker, spellings):
    (mask,) = {masker.text(spelling)[0] for spelling in spellings}
    assert MASK.fullmatch(mask)
    assert {masker.needles(f" {spelling} ")[0] for spelling in spellings} == {mask}


def test_other_values_and_other_keys_give_other_tags(masker, monkeypatch):
    monkeypatch.setenv("TRACEFENCE_KEY", "another")
    other = Masker(Settings())
    assert len({masker.text("13812345678"), masker.text("13812345679"), other.text("13812345678")}) == 3
    assert other.key_id != masker.key_id


@pytest.mark.parametrize(
    ("logged", "asked"),
    [
        ("phone: 4155552671", "+1 (415) 555-2671"),
        ("ring (415) 555-2671", "4155552671"),
        ({"mobile": "6123 4567"}, "6123-4567"),
        ({"ssn": 536121234}, "536-12-1234"),
        ("passport no. e12345678", "E12345678"),
        ({"password": "open sesame"}, "open sesame"),
    ],
)
def test_needles_find_a_value_that_only_its_label_had_masked(masker, logged, asked):
    assert any(needle in str(redact(logged)) for needle in masker.needles(asked) if needle != asked)


def test_the_first_needle_of_plain_text_is_the_text(masker):
    assert masker.needles("refund policy")[0] == "refund policy"


def test_partial_masks_have_the_familiar_forms_and_stay_as_they_are(values):
    masker, key = Masker(Settings(mask="partial")), values.api_key()
    text = f"+86 138 1234 5678, 11010119900307123X, {key}, {CARD}, li.wei@example.com, pwd=a1b2c3"
    masked = f"138****5678, 110101********123X, {key[:7]}****, ************{CARD[-4:]}"
    masked += ", l****@example.com, pwd=******"
    assert masker.text(text)[0] == masked
    assert masker.text(masked) == (masked, frozenset())
    assert masker.needles("138 1234 5678") == ["138****5678"]


def test_a_shape_names_the_kind_better_than_a_label(masker, values):
    assert masker.text(f"password={values.api_key()} token: {values.jwt()}")[1] == {"api_key", "jwt"}
    assert masker.text(" ".join(values.shaped_credentials()))[1] <= CREDENTIAL_KINDS


def test_only_new_masks_are_reported(masker):
    earlier = masker.text("password=hunter22")[0]
    assert masker.text(f"{earlier} 13812345678")[1] == {"phone"}


@pytest.mark.parametrize("length", [3, 3000])
def test_text_with_nothing_to_mask_comes_back_as_the_same_object(masker, length):
    for _ in range(2):
        text = "".join(["key "] * length)
        assert masker.text(text)[0] is text


def test_json_stays_json(masker, values):
    record = {
        "phone": 13812345678,
        "password": 'a"b\\c1',
        "pem": values.private_key(),
        "to": "x\nli@example.com",
    }
    for text in (json.dumps(record), json.dumps(record, indent=1)):
        for masked in (masker.text(text)[0], json.loads(masker.text(json.dumps(text))[0])):
            assert [MASK.sub("§", value) for value in json.loads(masked).values()] == ["§", "§", "§", "x\n§"]


@pytest.mark.parametrize("filler", [" ", "中"])
def test_a_secret_is_found_wherever_the_scanner_cuts_the_text(masker, values, filler):
    secrets = f"{values.api_key()} 密码是{values.password()} {values.mobile()}，{values.email()}"
    expected = masker.text(secrets)[0]
    for length in range(_PIECE - len(secrets) - 70, _PIECE + _LONGEST_CLUE + 2, 3):
        assert masker.text(filler * length + secrets)[0][length:] == expected


def test_a_lone_surrogate_does_not_shift_what_is_found_after_it(masker):
    gap = "文" * 300
    masked, _ = masker.text(f"{gap}\ud800key={gap} 13812345678 {gap}?key=")
    assert MASK.sub("§", masked) == f"{gap}\ud800key={gap} § {gap}?key="


def test_a_long_secret_is_masked_to_its_end(masker, values):
    for text in (
        "token=" + values.run(50_000),
        f'"secret": "{values.run(50_000)}"',
        "sk-" + values.run(50_000),
    ):
        assert len(masker.text(text)[0]) < 40


@pytest.mark.parametrize("padding", ["", " and so on" * 30])
@pytest.mark.parametrize("mask", [{}, {"mask": "partial"}])
@pytest.mark.parametrize(
    "text",
    [
        "a@b.co１３８－１２３４－５６７８",
        "0161 496 3080 202 555 0143",
        "密码 /users/13493692031/orders",
        "Tel.: 089 1234 142 5550765",
        "护照号G55370161 496 3080",
    ],
)
def test_once_is_enough_for_values_that_run_into_each_other(text, mask, padding):
    masker = Masker(Settings(**mask))
    masked, kinds = masker.text(text + padding)
    assert kinds
    assert masker.text(masked) == (masked, frozenset())


def test_a_secret_from_the_environment_is_masked_wherever_and_however_it_appears(monkeypatch, values):
    secret = f'{values.run(8)}"/&{values.digits(4)}'
    assert redact(secret) == secret
    monkeypatch.setenv("SHOP_DB_PASSWORD", secret)
    for text in (f"x{secret}x", json.dumps([secret]), quote(secret, safe="")):
        assert MASK.search(redact(text))["kind"] == "password"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "postgres"),
        ("DB_PASSWORD", "a1b2"),
        ("API_KEY", "not-needed"),
        ("SSH_AUTH_SOCK", "/run/agent.123"),
        ("SERVICE_CREDENTIALS", "/etc/app/sa-1234567.json"),
        ("BUILD_ID", "8f3a9c1e77b04d52"),
    ],
)
def test_ordinary_values_in_the_environment_are_not(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert redact(f"see {value}") == f"see {value}"


def test_threads_share_a_masker_while_its_caches_turn_over(masker):
    texts = [f"call 138{number:08}" if number % 2 else f"step {number}" for number in range(12_000)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: [masker.text(text) for text in texts], range(4)))
    alone = Masker(Settings())
    assert results == [[alone.text(text) for text in texts]] * 4


def test_processes_that_start_together_agree_on_a_private_key_file(monkeypatch):
    monkeypatch.delenv("TRACEFENCE_KEY")
    code = """
        import os
        from tracefence.masking import Masker
        from tracefence.settings import Settings, state_folder
        os.fork(), os.fork(), os.fork()
        os.write(1, Masker(Settings()).key_id.encode() + b" ")
    """
    assert run_python(code).stdout.split() == [Masker(Settings()).key_id] * 8
    (file,) = state_folder().iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
    from_file = Masker(Settings()).key_id
    monkeypatch.setenv("TRACEFENCE_KEY", file.read_text())
    assert Masker(Settings()).key_id == from_file


def test_with_nowhere_to_keep_a_key_it_is_random_and_there_is_one_warning(monkeypatch, tmp_path, caplog):
    monkeypatch.delenv("TRACEFENCE_KEY")
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", os.fspath(tmp_path / "file"))
    assert Masker(Settings()).text("13812345678") == Masker(Settings()).text("13812345678")
    (message,) = caplog.messages
    assert "Set TRACEFENCE_KEY" in message


def test_a_rule_that_fails_has_the_whole_text_masked(masker, monkeypatch, caplog):
    monkeypatch.setattr("tracefence.masking.credentials.starts_word", None)
    assert MASK.fullmatch(masker.text("a harmless text about sk-learn")[0])
    assert "a masking rule raised TypeError" in caplog.text


@pytest.mark.parametrize("extra", ["", "中", "\\u0026", "C:\\users", "\\U0001f600", "\\\\"])
@pytest.mark.parametrize("depth", [1, 2])
def test_chinese_that_json_has_escaped_is_read(masker, extra, depth):
    def written(text):
        for _ in range(depth):
            text = json.dumps(text)
        return f"{extra} {text}"

    original = "😀 密码是abc123，电话１３８１２３４５６７８。"
    assert masker.text(written(original))[0] == written(masker.text(original)[0])


@pytest.mark.parametrize("encode", [quote, quote_plus])
@pytest.mark.parametrize("number", ["+1 415 555 0132", "+86 138 1234 5678", "4111 1111 1111 1111"])
def test_a_number_has_the_same_mask_in_percent_encoded_json(masker, encode, number):
    assert masker.text(number)[0] in masker.text(encode(f'{{"to": "{number}"}}'))[0]


def test_keys_on_lines_of_their_own_are_masked_as_each_is_alone(masker, values):
    keys = [key for key in values.shaped_credentials() if "\n" not in key]
    for first, second in itertools.product(keys, keys):
        assert masker.text(f"{first}\n{second}")[0] == f"{masker.text(first)[0]}\n{masker.text(second)[0]}"
