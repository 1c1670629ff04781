"""Credentials that their shape gives away. To add one, add a line to RULES."""

import re
from collections.abc import Iterable

from tracefence.masking.rule import Regex, Rule, Span, starts_word
from tracefence.masking.values import is_placeholder, is_words
from tracefence.masking.wrapped import pieces_of_key


def shape(kind: str, prefixes: str, rest: str, clues: Iterable[str] = (), is_key_id: bool = False) -> Rule:
    """A credential that starts a word with one of the space-separated `prefixes`.

    A prefix that is common in ordinary text needs longer `clues`. A cloud's key id is often followed by its
    secret, which has no shape of its own.
    """

    def read(match: re.Match[str], spans: list[Span]) -> int:
        text, (start, body_start) = match.string, match.span()
        if not starts_word(text, start):
            return 0
        if pieces := pieces_of_key(text, body_start, pattern):
            end, key_end = pieces[0][1], pieces[-1][1]
            # Of a vague kind, so that a key of its own on the next line keeps its mask.
            spans += [(*piece, "secret") for piece in pieces[1:]]
        elif body := pattern.match(text, body_start):
            end = key_end = body.end()
            if _is_harmless(body[0]):
                return end
        else:
            return 0
        spans.append((start, end, kind))
        if is_key_id and (paired := _PAIRED_SECRET.match(text, key_end)):
            spans.append((*paired.span(1), "secret"))
        return end

    pattern = Regex(rest)
    return Rule(clues or prefixes.split(), "|".join(map(re.escape, prefixes.split())), read)


def _is_harmless(body: str) -> bool:
    """As in sk-learn-compatible-estimators and sk-xxxxxxxxxxxxxxxx."""
    if is_placeholder(body):
        return True
    return not body.isalnum() and (body.islower() or body.isupper()) and is_words(body.rstrip("0123456789-_"))


_PAIRED_SECRET = Regex(
    r"""(?:[\s,:;|/"'，]|\\[nt"]){1,12}"""
    r"""(?=\S{0,29}[A-Z])(?=\S{0,29}[a-z])([A-Za-z0-9/+]{30,60}=*)(?![\w=:])"""
)

_BREAK = r"(?:\s|\\+[nr])"
_KEY_BODY = Regex(
    # Whole, with whatever quoting and wrapping it has met; or cut off, as far as it looks like a key.
    r"(?:[^-]|-(?!----)){16,16000}+-----END[A-Z0-9 ]{0,40}-----"
    rf"|(?:{_BREAK}*+(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{1,80}})*+"
    rf"(?:(?:{_BREAK}|[\"'>])*+(?:[A-Za-z0-9+/=]|\\/){{16,}}+)++(?:{_BREAK}++[A-Za-z0-9+/=]{{1,15}}(?![^\n\"'\\.…]))?"
    rf"|{_BREAK}++[A-Za-z0-9+/=]{{4,15}}$"
)
_KEY_MATERIAL = Regex(r"[A-Za-z0-9+/]{12}|[A-Za-z0-9+/]{4}$")
_KEY_TAIL = Regex(
    r"(?:[\s=]|[nr]\\+)*+[A-Za-z0-9+/]*+(?:(?:\s|[nr]\\+)++(?:(?![nr]\\)[A-Za-z0-9+/]){16,}+)*+"
)


def _private_key(match: re.Match[str], spans: list[Span]) -> int:
    body = _KEY_BODY.match(match.string, match.end())
    if not body or not _KEY_MATERIAL.search(body[0]):
        return 0
    spans.append((match.start(), body.end(), "private_key"))
    return body.end()


def _end_of_private_key(match: re.Match[str], spans: list[Span]) -> int:
    """A key whose beginning was cut off, as by `tail`, is read backwards."""
    start = match.start()
    if not any(end > start for _, end, _ in spans[-50:]):
        tail = _KEY_TAIL.match(match.string[max(start - 13_000, 0) : start][::-1])
        if tail and len(tail[0].strip()) >= 24:
            spans.append((start - tail.end(), match.end(), "private_key"))
    return match.end()


def _after_prefix(match: re.Match[str], spans: list[Span]) -> int:
    if not is_placeholder(match["value"]):
        spans.append((*match.span("value"), "token"))
    return match.end()


def _ending(kind: str, clues: str, ending: str, beginning: str) -> Rule:
    """A credential whose only clue is in its middle."""

    def read(match: re.Match[str], spans: list[Span]) -> int:
        start = match.start()
        if found := before.search(match.string, max(start - 100, 0), start):
            spans.append((found.start(), match.end(), kind))
        return match.end()

    before = Regex(f"(?:{beginning})$")
    return Rule(clues.split(), ending, read)


def _around_a_dot(match: re.Match[str], spans: list[Span]) -> int:
    """Zhipu's, Airtable's and Discord's keys have no fixed text that is rarer than a dot."""
    group = match.lastindex or 0
    spans.append((match.start(group), match.end(), "api_key" if group <= 2 else "token"))
    return match.end()


_A = "[A-Za-z0-9]"
_B = "[A-Za-z0-9_-]"
_HEX = "[0-9a-f]"
_UUID = f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"
_RANDOM = "(?=[a-z0-9]{0,30}[A-Z])(?=[A-Z0-9]{0,30}[a-z])"  # for prefixes that ids and names have too
_AROUND_A_DOT = (
    rf"\.(?={_B}{{16}})(?:(?<=({_HEX}{{32}})\.){_A}{{16}}|(?<=(pat{_A}{{14}})\.){_HEX}{{64}}"
    rf"|(?:(?<=([MNO]{_A}{{25}})\.{_B}{{6}}\.)|(?<=([MNO]{_A}{{23}})\.{_B}{{6}}\.))"
    rf"{_B}{{27,40}})(?!{_A})"
)

RULES = [
    # Models. "sk-" covers OpenAI, Anthropic, DeepSeek, DashScope, Moonshot, OpenRouter, Langfuse and more.
    shape("api_key", "sk-", f"(?!ecdsa-|ssh-){_B}{{16,}}"),
    shape("api_key", "gsk_ xai- pplx- csk- fw_ r8_ tgp_v1_ nvapi- sk_ esecret_", f"{_B}{{22,}}"),
    shape("api_key", "AIza", f"{_B}{{30,}}"),
    shape("api_key", "ABSK bedrock-api-key-", "[A-Za-z0-9+/]{60,}=*"),
    shape("api_key", "bce-v3/", f"ALTAK-{_A}{{16,}}/{_A}{{20,}}"),
    shape("token", "hf_ api_org_", f"{_A}{{30,}}"),
    # The tools of agents: LangSmith, Tavily, Pinecone, Jina, Firecrawl, E2B, Voyage, LlamaCloud, Apify.
    shape("api_key", "lsv2_ ls__ tvly- pcsk_ jina_ e2b_ llx- apify_api_ wandb_v1_ pylf_v", f"{_B}{{24,}}"),
    shape("api_key", "fc-", f"{_HEX}{{32}}(?!{_B})"),
    shape("api_key", "pa-", f"{_B}{{43}}(?!{_B})"),
    shape("api_key", "ms-", f"{_UUID}(?!{_B})"),  # ModelScope
    shape("api_key", "app- dataset-", f"{_RANDOM}{_A}{{24}}(?!{_B})"),  # Dify
    shape("api_key", "ragflow- fastgpt- sk_car_ rpa_ pnu_ pnb_ phx_", f"{_RANDOM}{_B}{{30,}}"),
    shape("token", "pat_ sat_", f"{_RANDOM}{_A}{{64}}"),  # Coze
    shape("token", "AstraCS:", f"{_A}{{20,}}:{_HEX}{{64}}"),
    # Clouds.
    shape("api_key", "AKIA ASIA ABIA", f"[A-Z0-9]{{16}}(?!{_A})", is_key_id=True),
    shape("api_key", "LTAI", f"{_A}{{12,26}}(?!{_A})", is_key_id=True),
    shape("api_key", "AKID AKLT", f"{_B}{{28,}}", is_key_id=True),
    shape("token", "IQoJb3JpZ2lu FwoGZXIvYXdz", "[A-Za-z0-9+/%]{40,}=*"),
    shape("token", "ya29. 1//0", "[A-Za-z0-9_.-]{30,}(?<![.])"),
    shape("secret", "GOCSPX-", f"{_B}{{24,}}"),
    _ending("secret", "0Q~", r"\dQ~[\w~.-]{31,34}", r"[\w~.]{3}"),
    _ending("api_key", "JQQJ99", f"JQQJ99{_A}{{26,}}=*", f"{_A}{{52}}"),
    _ending("api_key", "+ASt", r"\+ASt[A-Za-z0-9+/]{6}==", "[A-Za-z0-9+/]{76}"),
    shape("token", "dop_v1_ doo_v1_ dor_v1_ dapi sbp_", f"{_HEX}{{32,}}"),
    shape("token", "hvs. hvb. hvr. sb_secret_ pscale_tkn_ pscale_pw_ pscale_oauth_ tskey-", f"{_B}{{24,}}"),
    shape(
        "token",
        "nfp_ HRKU- fo1_ vcp_ vck_ napi_ AVNS_ dnkey- tk-us-",
        rf"(?=\D{{0,40}}\d|{_RANDOM}){_B}{{19,}}",
    ),
    shape("token", "dp.pt. dp.st. dp.sa. dp.ct.", rf"(?:[a-z0-9_-]{{2,35}}\.)?{_A}{{40,}}"),  # Doppler
    shape("token", "fm1r_ fm2_ ops_eyJ", "[A-Za-z0-9+/_-]{100,}=*"),  # Fly.io, 1Password
    shape("token", "rnd_", f"{_RANDOM}{_A}{{28}}(?!{_B})"),  # Render
    shape("password", "npg_", f"{_RANDOM}{_A}{{12}}(?!{_B})"),  # Neon
    shape("token", "sha256~", f"{_B}{{43}}"),  # OpenShift
    shape("token", "dt0c01.", r"[A-Z0-9]{24}\.[A-Z0-9]{64}"),  # Dynatrace
    _ending("token", ".atlasv1.", r"\.atlasv1\.[\w=-]{60,}", f"{_A}{{14}}"),  # Terraform
    # Code and packages.
    shape("token", "ghp_ gho_ ghu_ ghs_ ghr_ npm_", f"{_A}{{20,}}"),
    shape("token", "github_pat_ dckr_pat_ pypi-AgE rubygems_ sqp_ squ_ sqa_", f"{_B}{{20,}}"),
    shape(
        "token",
        "glpat- gldt- glrt- glptt- glcbt- gloas- glft- glimt- glagent- glsoat- glffct- GR1348941",
        rf"{_B}{{20,}}(?:\.\w\w\.\w{{9}})?",
    ),
    shape(
        "token",
        "pul- bkua_ sgp_ CLOJARS_ rdme_ shippo_live_ shippo_test_",
        rf"(?:{_HEX}{{16}}_)?[a-z0-9]{{40,}}",
    ),
    shape("token", "AKCp cmVmdGtu ATBB", f"{_A}{{28,}}"),  # Artifactory, Bitbucket
    shape("token", "CCIPAT_ CFPAT- tfp_ duffel_live_ duffel_test_ fio-u-", f"{_B}{{40,}}"),
    shape("token", "ATATT3 ATCTT3 sntrys_ sntryu_ glsa_ glc_", "[A-Za-z0-9_=+/-]{30,}"),
    shape("api_key", "PMAK- NRAK- NRII- lin_api_ figd_", f"{_B}{{24,}}"),
    # Messaging, documents and payments.
    shape("token", "xoxa- xoxb- xoxc- xoxd- xoxe- xoxp- xoxr- xoxs- xapp-", "[A-Za-z0-9%-]{16,}"),
    shape("api_key", "sk_live_ sk_test_ rk_live_ rk_test_", f"{_A}{{10,}}"),
    shape("secret", "whsec_", "[A-Za-z0-9+/]{24,}=*"),
    shape("token", "shpat_ shpss_ shpca_ shppa_ sq0atp- sq0csp- xkeysib- pat-na1- pat-eu1-", f"{_B}{{22,}}"),
    shape("token", "t-g10", f"{_A}{{36,}}"),  # Feishu
    shape("token", "sk.eyJ", rf"{_B}{{40,}}\.{_B}{{20,}}"),  # Mapbox
    shape("token", "EAA", f"{_RANDOM}{_A}{{90,400}}(?![+=]|{_A})"),  # Meta
    shape("token", "EAAA", f"{_B}{{60}}(?![+=]|{_B})"),  # Square
    shape("token", "sl.", rf"(?:u\.)?{_B}{{130,}}"),  # Dropbox
    shape("api_key", "re_", f"{_A}{{8}}_{_RANDOM}{_A}{{24}}(?!{_B})"),  # Resend
    shape("api_key", "SK", f"{_HEX}{{32}}(?!{_A})", [f"sk{digit}" for digit in "0abcdef"]),  # Twilio
    shape("secret", "SEC", f"{_HEX}{{64}}(?!{_A})", [f"sec{digit}" for digit in "0abcdef"]),  # DingTalk
    shape("secret", "xsmtpsib- FLWSECK- FLWSECK_TEST- access_token$production$", r"[\w$-]{32,}"),
    _ending("token", "!AQ !AR", r"!A[QR][\w.]{80,}(?<![.])", f"00D{_A}{{12}}"),  # Salesforce
    shape("token", "ntn_", f"{_A}{{40,}}"),
    Rule(["secret_"], f"(?P<value>secret_{_A}{{43}})(?!{_A})", _after_prefix),
    shape("api_key", "SG.", rf"{_B}{{16,}}\.{_B}{{30,}}"),
    shape("api_key", "key-", f"{_HEX}{{32}}(?!{_B})"),
    _ending("api_key", "-us0", rf"-us\d\d?(?!{_A})", f"{_HEX}{{32}}"),
    _ending("token", ":AA", f":AA{_B}{{30,}}", r"\d{8,10}"),
    Rule(
        ["hooks.slack.com/", "/api/webhooks/", "/bot/v2/hook/"],
        r"(?:hooks.slack.com/\w+|/api/webhooks/\d+|/bot/v2/hook)/(?P<value>[\w/-]{20,})",
        _after_prefix,
    ),
    Rule([], _AROUND_A_DOT, _around_a_dot),
    # Formats.
    shape("jwt", "eyJ", rf"{_B}{{8,2000}}+=*(?:\.{_B}*\.{_B}+\.{_B}+\.{_B}+|\.{_B}{{2,}}=*(?:\.{_B}+)?)"),
    shape("private_key", "AGE-SECRET-KEY-1", "[A-Z0-9]{50,}"),
    shape("private_key", "LS0tLS1CRUdJTiBSU0EgUFJJVkFURS LS0tLS1CRUdJTiBQUklWQVRF", "[A-Za-z0-9+/]{40,}=*"),
    shape("password", "$2a$ $2b$ $2y$", r"\d\d\$[A-Za-z0-9./]{53}"),
    shape("password", "$1$ $5$ $6$ $y$ $apr1$", r"(?:[\w./=]{1,24}\$){1,2}[A-Za-z0-9./]{22,86}"),  # crypt
    shape("password", "$argon2", r"i?d?\$(?:[\w=,]{1,40}\$){1,2}[A-Za-z0-9+/]{8,}\$[A-Za-z0-9+/]{16,}"),
    Rule(["-----BEGIN"], "-----BEGIN[A-Z0-9 ]{0,20} PRIVATE KEY(?: BLOCK)?-----", _private_key),
    Rule(["-----END"], "-----END[A-Z0-9 ]{0,20} PRIVATE KEY(?: BLOCK)?-----", _end_of_private_key),
]
