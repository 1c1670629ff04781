"""A seeded generator that crosses every kind of secret with many contexts. No secret is written here."""

import base64
import json
import random
import re
import uuid
from pathlib import Path
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

ALPHANUMERIC = ascii_letters + digits
URL_SAFE = ALPHANUMERIC + "-_"
BASE64 = ALPHANUMERIC + "+/"
HEX = "0123456789abcdef"
FULL_WIDTH = str.maketrans(digits, "０１２３４５６７８９")


class Values(random.Random):
    def run(self, length, alphabet=ALPHANUMERIC):
        return "".join(self.choices(alphabet, k=length))

    def digits(self, length):
        return self.run(length, digits)

    def uuid(self):
        return str(uuid.UUID(int=self.getrandbits(128), version=4))

    def api_key(self):
        return "sk-" + self.run(48)

    def jwt(self):
        parts = [b'{"alg":"HS256"}', json.dumps({"sub": self.run(9)}).encode(), self.randbytes(32)]
        return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)

    def private_key(self, label="RSA PRIVATE"):
        lines = [self.run(64, BASE64) for _ in range(5)]
        return "\n".join(
            [f"-----BEGIN {label} KEY-----", *lines, self.run(22) + "==", f"-----END {label} KEY-----"]
        )

    def password(self):
        word = self.choice(["Winter", "dragon", "Zhangsan", "hunter", "Tr0ub"])
        return self.choice(
            [
                word + self.digits(4),
                f"{word}{self.choice('@#!$%*')}{self.digits(3)}",
                self.run(11) + self.digits(1),
                f"{self.run(4)}{self.choice('!_-^+')}7{self.run(6)}!",
                "7" + self.digits(7),
            ]
        )

    def mobile(self):
        return f"1{self.choice('3456789')}{self.digits(9)}"

    def email(self):
        name = self.choice(["li.wei", "o_neil", "ann+shop", "Bob.Smith", "z"]) + self.digits(3)
        return f"{name}@{self.choice(['example.com', '163.com', 'mail.example.co.uk', 'a-b.example.org'])}"

    def id_number(self):
        area = self.choice(["110101", "310115", "440305", "510107", "650102"])
        born = f"{self.randint(1940, 2020)}{self.randint(1, 12):02}{self.randint(1, 28):02}"
        body = area + born + self.digits(3)
        return body + "10X98765432"[sum(int(d) * 2 ** (17 - i) for i, d in enumerate(body)) % 11]

    def card(self, prefix="4", length=16):
        body = prefix + self.digits(length - len(prefix) - 1)
        total = sum(sum(divmod(int(d) * (2 - i % 2), 10)) for i, d in enumerate(reversed(body)))
        return body + str(-total % 10)

    def iban(self, country, account):
        number = int("".join(str(int(character, 36)) for character in f"{account}{country}00"))
        return f"{country}{98 - number % 97:02}{account}"

    def shaped_credentials(self):
        run, upper = self.run, ascii_uppercase + digits
        bodies = {
            "sk-": [run(48), "proj-" + run(120, URL_SAFE), "svcacct-" + run(90, URL_SAFE), run(32, HEX)],
            "sk-ant-": ["api03-" + run(95, URL_SAFE)],
            "sk-or-": ["v1-" + run(64, HEX)],
            "gsk_": [run(52)],
            "xai-": [run(80)],
            "AIza": [run(35, URL_SAFE)],
            "hf_": [run(34, ascii_letters)],
            "lsv2_": [f"pt_{run(32, HEX)}_{run(10, HEX)}"],
            "tvly-": ["dev-" + run(32)],
            "AKIA": [run(16, upper)],
            "LTAI": ["5t" + run(18)],
            "AKID": [run(32)],
            "ya29.": [run(100, URL_SAFE)],
            "GOCSPX-": [run(28, URL_SAFE)],
            "ghp_": [run(36)],
            "github_pat_": [f"{run(22)}_{run(59)}"],
            "glpat-": [run(20, URL_SAFE)],
            "xoxb-": [f"{self.digits(12)}-{self.digits(13)}-{run(24)}"],
            "sk_live_": [run(24)],
            "whsec_": [run(32)],
            "npm_": [run(36)],
            "pypi-": ["AgE" + run(90, URL_SAFE)],
            "SG.": [f"{run(22, URL_SAFE)}.{run(43, URL_SAFE)}"],
            "": [
                f"{run(32, HEX)}.{run(16)}",
                f"{run(3)}8Q~{run(34)}",
                f"{run(52)}JQQJ99{run(26)}",
                f"{run(76, BASE64)}+ASt{run(6)}==",
                f"{self.digits(10)}:AA{run(33, URL_SAFE)}",
                self.jwt(),
                self.private_key(),
                self.private_key("OPENSSH PRIVATE"),
            ],
        }
        return [prefix + body for prefix, each in bodies.items() for body in each]

    def personal_data(self):
        mobile, number = self.mobile(), self.digits
        cards = [self.card(), self.card("53"), self.card("6222", 19), self.card("6011"), self.card("3528")]
        ibans = [
            self.iban("DE", number(18)),
            self.iban("GB", "NWBK" + number(14)),
            self.iban("FR", number(23)),
        ]
        amex = self.card("37", 15)
        return [
            *(prefix + mobile for prefix in ["", "+86", "+86 ", "86-", "0086", "(+86)"]),
            *(gap.join([mobile[:3], mobile[3:7], mobile[7:]]) for gap in " -\xa0"),
            mobile.translate(FULL_WIDTH),
            self.id_number(),
            self.id_number().lower().translate(FULL_WIDTH),
            *(in_fours(card, gap) for card in cards for gap in ["", " ", "-"]),
            amex,
            f"{amex[:4]} {amex[4:10]} {amex[10:]}",
            *(in_fours(iban, gap) for iban in ibans for gap in ["", " "]),
            f"{self.randint(100, 665)}-{self.randint(10, 99)}-{self.randint(1000, 9999)}",
            self.email(),
            self.email().upper(),
            f"(415) 555-{number(4)}",
            f"212-555-{number(4)}",
            f"212.555.{number(4)}",
            f"+1 (646) 555-{number(4)}",
            f"+1646555{number(4)}",
            f"+44 20 7946 {number(4)}",
            f"+33 6 12 34 {number(2)} {number(2)}",
            f"+49 30 {number(8)}",
            f"+91 98765 {number(5)}",
            f"+852 9123 {number(4)}",
            f"020 7946 {number(4)}",
            f"090-1234-{number(4)}",
            f"010-6{number(7)}",
            f"0755-8{number(7)}",
        ]

    def look_alikes(self):
        run, number = self.run, self.digits
        return [
            self.uuid(),
            self.uuid().upper(),
            *(run(length, HEX) for length in (12, 32, 40, 64)),
            *("17" + number(length) for length in (8, 11, 14, 17)),
            f"2024-0{self.randint(1, 9)}-15T10:32:07.{number(6)}+00:00",
            f"20240315{number(10)}",
            f"ORD-{self.mobile()}",
            f"订单号：{self.card()}",
            f"order_id={self.mobile()}",
            f"0.{self.mobile()}",
            f"{self.random() * 200:.14f}",
            f"call_{run(24)}",
            f"chatcmpl-{run(29)}",
            f"task-{run(24)}",
            f"risk-assessment-{run(8, ascii_lowercase)}-framework-2024",
            "sk-learn-compatible-estimators",
            f"max_tokens={number(3)}",
            f"prompt_tokens: {number(4)}",
            f"next_page_token={run(32)}",
            f"cache_key={run(32, HEX)}",
            f"v{number(1)}.{number(2)}.{number(3)}",
            f"192.168.{self.randint(0, 255)}.{self.randint(0, 255)}",
            f"react@18.{number(1)}.0",
            "logo@2x.png",
            "git@github.com:org/repo.git",
            f"/var/lib/app/{run(8, HEX)}/secret.txt",
            f"http://localhost:8080/users/{number(4)}?page=2",
            f"978-7-{number(3)}-{number(5)}-{number(1)}",
            "password = get_password()",
            'password = os.environ["DB_PASSWORD"]',
            "connect(user=user, password=password)",
            "def login(user: str, password: str) -> None:",
            "API_KEY=${OPENAI_API_KEY}",
            "api_key=<your-api-key>",
            '"password": {"type": "string"}',
            "The password is stored as a salted hash.",
            "Your password must be at least 12 characters.",
            "密码是8位以上的字母和数字",
            "密码错误，请重试",
            "Use a bearer token for authentication.",
        ]


def in_fours(value, gap):
    return gap.join(value[i : i + 4] for i in range(0, len(value), 4))


def _template(text):
    return lambda value: text.replace("§", value)


ANYWHERE = [
    *map(
        _template,
        [
            "§",
            "Here it is: §. Thanks!",
            "请查收§谢谢",
            "信息：§，请核对。",
            "first line\n§\nlast line",
            "| alice | § | admin |",
            "alice,§,active",
            "<td>§</td>",
            "[see](§)",
            "`§`",
            "ValueError: bad input '§' (line 3)",
            "\x1b[31m§\x1b[0m",
            "2024-05-01 12:00:01 INFO got § from peer",
        ],
    ),
    lambda value: json.dumps({"data": [value]}, ensure_ascii=False),
    lambda value: json.dumps({"text": f"line\n{value}\tend"}, ensure_ascii=False),
    lambda value: json.dumps({"text": f"请查{value}收"}),
    lambda value: json.dumps({"body": json.dumps({"note": value}, ensure_ascii=False)}, ensure_ascii=False),
    lambda value: repr({"note": f"a\n{value}"}) if value.isascii() else value,
]

PASSWORD_CONTEXTS = [
    "DB_PASSWORD=§",
    "export PGPASSWORD='§'",
    "spring.datasource.password=§\nserver.port=80",
    "db:\n  password: §\n  port: 5432",
    '{"user": "bob", "password": "§"}',
    '{"body": "{\\"passwd\\":\\"§\\"}"}',
    "{'userPwd': '§', 'id': 4}",
    "Config(host='db', password='§')",
    'password: str = "§"',
    'os.environ["SMTP_PASS"] = "§"',
    "'password' => '§',",
    'user.setPassword("§");',
    "<password>§</password>",
    '<add key="Password" value="§"/>',
    '[{"name": "DB_PASSWORD", "value": "§"}]',
    "- name: DB_PASSWORD\n  value: §",
    "postgresql://app:§@db.example.com:5432/main",
    "redis://:§@cache:6379/0",
    "root:§@tcp(127.0.0.1:3306)/app",
    "Server=db;User Id=sa;Password=§;Encrypt=true",
    "https://example.com/login?user=bob&password=§&next=home",
    "mysql -u root -p§ app",
    "tool --password § --verbose",
    "tool --db-password=§",
    "curl -u admin:§ https://example.com",
    "sshpass -p '§' ssh host",
    "redis-cli -h cache -a § ping",
    "machine example.com login bob password §",
    "CREATE USER bob IDENTIFIED BY '§';",
    'requests.get(url, auth=("bob", "§"))',
    "My password is §.",
    "The password for the admin account is §, keep it safe",
    "I changed the password to § yesterday",
    "**Password:** §",
    "我的密码是§，请保密",
    "数据库密码：§",
    "把密码改成§吧",
    "账号admin 密码§",
    '{"text": "\\u5bc6\\u7801\\u662f§"}',
]

TOKEN_CONTEXTS = [
    "Authorization: Bearer §",
    "authorization: Basic §",
    'curl -H "X-Api-Key: §" https://example.com',
    "{'Authorization': 'Token §'}",
    "Cookie: theme=dark; sessionid=§; lang=en",
    "Set-Cookie: sid=§; Path=/; HttpOnly",
    "https://example.com/a?access_token=§&x=1",
    "https://bucket.example.com/f?X-Amz-Expires=60&X-Amz-Signature=§",
    "https://a.example.net/c?sv=2022&sig=§",
    "https://§@example.com/repo.git",
    "aws_secret_access_key = §",
    "AZURE_OPENAI_KEY=§",
    "AccountName=x;AccountKey=§;EndpointSuffix=core.windows.net",
    '{"clientSecret":"§"}',
    "token: §",
    "//registry.example.com/:_authToken=§",
    "Your API key is §",
    "我的密钥是 §",
]

LOOSE_NUMBERS = [
    ("phone: §", "555-####"),
    ("Call me at §.", "41555#####"),
    ("Tel. §", "6123 ####"),
    ('{"mobile": "§"}', "98765#####"),
    ("座机§", "6552####"),
    ("SSN §", "5361#####"),
    ("My social security number is §", "536 12 ####"),
    ("card number: §", "1234 5678 9012 ####"),
    ("银行卡号是§", "955880020013507####"),
    ("身份证号：§", "13050367040####"),
    ("passport no. §", "E1234####"),
    ("account number §", "00123#####"),
]


def credential_cases(values):
    """Pairs of a text and the secret in it."""
    yield from ((context(value), value) for context in ANYWHERE for value in values.shaped_credentials())
    for context in PASSWORD_CONTEXTS * 5:
        yield context.replace("§", value := values.password()), value
    for context in TOKEN_CONTEXTS:
        for value in (values.run(32, HEX), values.run(40), values.uuid(), values.run(43, URL_SAFE)):
            yield context.replace("§", value), value


def personal_cases(values):
    yield from ((context(value), value) for context in ANYWHERE for value in values.personal_data())
    for context, outline in LOOSE_NUMBERS:
        value = outline.rstrip("#") + values.digits(outline.count("#"))
        yield context.replace("§", value), value


def harmless_cases(values):
    return (context(value) for context in ANYWHERE for value in values.look_alikes())


def written_cases(file_name, values):
    """The lines of a file of cases, in which «…» must be masked, ⏎ is a line break and ‹…› is made up.

    ‹pw› is a password and ‹h32› is 32 hexadecimal digits; the other names and letters are below.
    """
    makers = {"pw": values.password, "mob": values.mobile, "id": values.id_number, "card": values.card}
    makers |= {"uuid": values.uuid, "mail": values.email, "private": lambda: "PRIVATE KEY"}
    alphabets = {
        "a": ALPHANUMERIC,
        "h": HEX,
        "d": digits,
        "b": BASE64,
        "u": URL_SAFE,
        "U": ascii_uppercase + digits,
    }

    def make(match):
        name = match[1]
        return makers[name]() if name in makers else values.run(int(name[1:]), alphabets[name[0]])

    lines = Path(__file__).with_name(file_name).read_text("utf-8").splitlines()
    return [re.sub(r"‹(\w+)›", make, line).replace("⏎", "\n") for line in lines]
