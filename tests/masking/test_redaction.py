import copy
import dataclasses
import datetime
import json
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from pathlib import Path
from types import MappingProxyType

import pytest
from pydantic import BaseModel, SecretStr

from tracefence import redact
from tracefence.masking import MASK

PHONE = "13812345678"


def outline(value):
    return json.loads(MASK.sub(lambda mask: f"<{mask['kind']}>", json.dumps(redact(value))))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"a": [{"userPassword": "letmein"}]}, {"a": [{"userPassword": "<password>"}]}),
        ({"X-API-KEY": "abc", "密码": "芝麻开门"}, {"X-API-KEY": "<api_key>", "密码": "<password>"}),
        ({"Authorization": "Bearer abc123def"}, {"Authorization": "Bearer <token>"}),
        ({"Cookie": "sid=abc; lang=en"}, {"Cookie": "sid=<cookie>; lang=en"}),
        ({"cookies": {"visitor": "a81f0c2d"}}, {"cookies": {"visitor": "<cookie>"}}),
        ({"password": 123456, "pin": 4821}, {"password": "<password>", "pin": "<password>"}),
        (
            {"password": {"old": "a", "new": ["b"]}},
            {"password": {"old": "<password>", "new": ["<password>"]}},
        ),
        ({"secret": {"name": "db", "data": "b"}}, {"secret": {"name": "db", "data": "<secret>"}}),
        ({"password": b"\xffbytes"}, {"password": "<password>"}),
        ({"auth": ("bob", "letmein")}, {"auth": ["bob", "<password>"]}),
        ({"name": "DB_PASSWORD", "value": "letmein"}, {"name": "DB_PASSWORD", "value": "<password>"}),
        ([("x-api-key", "abc123def")], [["x-api-key", "<api_key>"]]),
        (["tool", "--password", "letmein", "-v"], ["tool", "--password", "<password>", "-v"]),
        (["mysql", "-u", "root", "-pletmein"], ["mysql", "-u", "root", "-p<password>"]),
        (["curl", "-H", "Authorization: Bearer a1b2c3d4"], ["curl", "-H", "Authorization: Bearer <token>"]),
        ({"to": int(PHONE), PHONE: 1}, {"to": "<phone>", "<phone>": 1}),
        ({"tel": "6123 4567", "mobile": 4155552671.0}, {"tel": "<phone>", "mobile": "<phone>"}),
    ],
)
def test_a_name_has_its_value_masked(value, expected):
    before = copy.deepcopy(value)
    assert outline(value) == expected
    assert value == before
    assert redact(redact(value)) == redact(value)


@pytest.mark.parametrize(
    "value",
    [
        {"max_tokens": 512, "token_count": 3, "tokens": ["a1b2c3d4"], "token": 50256},
        {"token": "utf8mb4x", "logprob": -0.1},
        {"properties": {"password": {"type": "string", "description": "8+ characters"}}},
        {"password": {"anyOf": [{"type": "string"}], "title": "Password"}},
        {"required": ["password", "username"], "fields": ["password", "password2"]},
        {"password": None, "secret": False, "api_key": "", "has_password": "yes"},
        {"api_key": {"lc": 1, "type": "secret", "id": ["OPENAI_API_KEY"]}},
        {"order_id": int(PHONE), "trackingNumber": PHONE, "created": 1710489600123},
        {"phone": "iPhone 15", "card": "ace of spades", "key": "PROJ-1234", "pwd": "/home/bob"},
        {"big": 10**5000, "password_hint_shown": True},
    ],
)
def test_harmless_fields_are_kept(value):
    assert redact(value) == value


PLAIN_VALUES = ["password", "secret", "admin", "test", "123456", "plain-words-here", "my_secret_pw"]
TELLING_NAMES = ["password", "dbPassword", "DB_PASS", "api_key", "client_secret", "GITHUB_TOKEN", "密码"]


@pytest.mark.parametrize("name", TELLING_NAMES)
def test_a_field_named_as_a_credential_is_masked_however_harmless_its_value_looks(name):
    for value in [*PLAIN_VALUES, "plain words here", "my secret password", "enter the dragon"]:
        assert MASK.fullmatch(redact({name: value})[name])
        assert MASK.fullmatch(redact({"name": name, "value": value})["value"])
        assert MASK.fullmatch(redact([("host", "db"), (name, value)])[1][1])
        assert MASK.fullmatch(json.loads(redact(json.dumps({name: value})))[name])


@pytest.mark.parametrize("name", TELLING_NAMES)
@pytest.mark.parametrize(
    "form", ["{}={}", "a: 1\n{}: {}\nb: 2", "/x?{}={}&b=2", "[db]\n{} = {}\n", "{}='{}'"]
)
def test_so_is_an_assignment(name, form):
    for value in PLAIN_VALUES:
        assert MASK.sub("§", redact(form.format(name, value))) == form.format(name, "§")


def test_containers_and_data_objects_keep_their_types():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Contact:
        note: str

    class Model(BaseModel):
        note: str

    pair = namedtuple("Pair", "note count")

    def build(text):
        return [
            *(
                (text,),
                {text},
                frozenset({text}),
                deque([text]),
                pair(text, 1),
                text.encode(),
                Path("a", text),
            ),
            *(OrderedDict(a=text), defaultdict(list, a=text), Counter({text: 2}), {(text, 1): 2}),
            *(Contact(text), Model(note=text), datetime.date(2024, 1, 1)),
        ]

    original, expected = build(PHONE), build(redact(PHONE))
    assert redact(original) == expected
    assert list(map(type, redact(original))) == list(map(type, expected))
    assert original == build(PHONE)
    assert redact(MappingProxyType({"a": PHONE})) == {"a": redact(PHONE)}


def test_an_object_in_a_secret_field_is_masked_without_running_its_code():
    class Touchy:
        def __repr__(self):
            raise AssertionError

        __str__ = __eq__ = __bool__ = __repr__

    assert outline({"password": Touchy()}) == {"password": "<password>"}
    assert redact({"api_key": SecretStr("abc123")}) == redact({"api_key": "abc123"})


def test_two_keys_with_one_mask_keep_both_values():
    assert sorted(redact({PHONE: 1, f"+86{PHONE}": 2, redact(PHONE): 3}).values()) == [1, 2, 3]


def test_a_cycle_stays_a_cycle():
    value = {"to": PHONE, "password": []}
    value["self"] = value
    value["password"].append(value["password"])
    masked = redact(value)
    assert masked["self"] is masked
    assert masked["to"] == redact(PHONE)


def test_lists_and_dicts_are_masked_at_any_depth():
    value = PHONE
    for _ in range(5000):
        value = {"next": [value, value]}
    masked = redact(value)
    for _ in range(5000):
        masked = masked["next"][1]
    assert masked == redact(PHONE)


def test_tuples_are_cut_off_at_a_depth():
    value = PHONE
    for _ in range(5000):
        value = (value,)
    assert str(redact(value)).strip("(,)") == "'[too deep]'"


def test_a_password_from_a_field_is_masked_where_its_neighbours_repeat_it(values):
    password = values.run(11) + "7"
    assert (
        outline({"error": f"bad login {password}", "password": password})["error"] == "bad login <password>"
    )


def test_a_querys_rows_are_masked_by_their_columns():
    result = {"columns": ["name", "password"], "rows": [("li", "sunshine"), ["wang"], None]}
    mask = redact({"password": "sunshine"})["password"]

    assert redact(result)["rows"] == [("li", mask), ["wang"], None]


def test_an_invalid_input_is_masked_by_the_field_that_its_error_names():
    errors = [
        {"loc": ("body", name), "msg": "Too short", "input": "sunshine"} for name in ("password", "city")
    ]
    mask = redact({"password": "sunshine"})["password"]

    assert [error["input"] for error in redact(errors)] == [mask, "sunshine"]


def test_a_url_that_is_cut_off_after_its_login_is_masked():
    assert "Abc1234x" not in redact("postgres://app:Abc1234x@")
