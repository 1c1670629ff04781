"""Passwords among the arguments of a command."""

from tracefence.masking.contexts import ARGUMENT, LITERAL, place
from tracefence.masking.rule import QUOTE
from tracefence.masking.values import Doubt, looks_chosen

_OPTIONS = r"(?:[^\n|;&]{0,200}?)"
_USER = r"[\w.@+\\-]{1,80}+"
_AFTER_USER = r"""(?!//|(?:\d{1,3}|1000)(?!\S))([^\s"'\\]{3,200})"""
_LAST_ON_LINE = r"(\S{4,100}?)(?=\r?\n|\\[rn]|$)"

RULES = [
    place(
        "password",
        [" -u ", " --user", "--proxy-user"],
        rf" ?-(?:u|-user|-proxy-user)[ =]{QUOTE}?(?!\d+:\d+(?!\S)|jdbc:){_USER}:{_AFTER_USER}",
    ),
    place("password", ["mysql", "mariadb"], rf"(?:mysql|mariadb)\w{{0,10}} {_OPTIONS}(?<= )-p{ARGUMENT}"),
    place(
        "password",
        [
            "sshpass",
            "docker login",
            "podman login",
            "az login",
            "mongo",
            "sqlcmd",
            "oc login",
            "mosquitto_",
            "twine ",
        ],
        rf"(?:sshpass|\w{{2,6}} login|mongo(?:sh|dump|restore|export|import)?|sqlcmd|mosquitto_[ps]ub"
        rf"|twine upload) {_OPTIONS}(?<= )-[pP] ?(?!(?:[18]883|2701\d)\b){ARGUMENT}",
    ),
    place("password", ["zip -", "unzip -"], rf"(?:un)?zip {_OPTIONS}(?<= )-P {ARGUMENT}"),
    place("password", ["net user "], rf"net user \S{{1,64}} (?![/*]){ARGUMENT}", Doubt.SOME),
    place("password", ["htpasswd -"], rf"htpasswd -\w{{0,4}}b\w{{0,4}} \S{{1,200}} \S{{1,64}} {ARGUMENT}"),
    place("password", ["convertto-securestring"], rf"(?i)convertto-securestring (?:-string )?{LITERAL}"),
    place("password", ["echo "], rf"echo {QUOTE}?\w{{1,32}}:(\S{{1,200}}?){QUOTE}? ?\| ?(?:sudo )?chpasswd"),
    place("password", ["sqlplus "], r"sqlplus (?:-\w+ )*\w{1,64}/([^\s@]{1,100})"),
    place("password", ["ldapsearch", "ldapadd", "ldapmodify"], rf"ldap\w+ {_OPTIONS}(?<= )-w {ARGUMENT}"),
    place(
        "password",
        ["storepass ", "-keypass "],
        rf"(?:storepass|-keypass) (?<=[-ct]storepass |..-keypass ){ARGUMENT}",
    ),
    place("password", ["ssh-keygen "], rf"ssh-keygen {_OPTIONS}(?<= )-[NP] (?!\\?[\"']\\?[\"']){ARGUMENT}"),
    place("api_key", ["wandb login"], r"wandb login (?:--\w+ )?([\w-]{40,})"),
    place("password", ["redis-cli"], rf"redis-cli {_OPTIONS}(?<= )-a {ARGUMENT}"),
    place("password", ["echo "], rf"echo {ARGUMENT} ?\| ?(?:sudo -S|\w+ login .{{0,100}}--password-stdin)"),
    place("password", ["beeline ", "useradd "], rf"\w+ {_OPTIONS}(?<= )-p {ARGUMENT}"),
    place(
        "password", ["smbclient ", "lftp "], rf"\w+ {_OPTIONS}(?<= )-[uU] ?{QUOTE}?{_USER}[%,]{_AFTER_USER}"
    ),
    place(
        "password",
        ["http ", "https ", "xh ", "ab -"],
        rf"\w+ {_OPTIONS}(?<= )(?:-[aA] |--auth[ =]){QUOTE}?{_USER}:{_AFTER_USER}",
    ),
    place(
        "password", ["curl "], rf"curl {_OPTIONS}(?<= )-[sSkLfiv]{{0,5}}[uU] ?{QUOTE}?{_USER}:{_AFTER_USER}"
    ),
    place(
        "password",
        ["7z ", "7za ", "rar ", "unrar "],
        rf"(?:7za?|(?:un)?rar) [a-z] {_OPTIONS}(?<= )-h?p{ARGUMENT}",
    ),
    place("password", ["snmpwalk ", "snmpget "], rf"\w+ {_OPTIONS}(?<= )-A {ARGUMENT}"),
    place("secret", ["mc alias set "], rf"mc alias set (?:\S{{1,200}} ){{3}}{ARGUMENT}"),
    place("password", ["openssl "], rf"openssl {_OPTIONS}(?<= )-k {ARGUMENT}"),
    place(
        "password",
        ["rabbitmqctl "],
        rf"rabbitmqctl (?:add_user|change_password) \S{{1,64}} {ARGUMENT}",
        Doubt.SOME,
    ),
    place("password", [" /user:"], rf" /user:{_USER} (?![/*]){ARGUMENT}", Doubt.SOME),
    # Any other command, where a user's name comes just before.
    place(
        "password",
        [" -u ", " --user", " /u:"],
        rf"(?<!\bps) (?:-[uU] |--user(?:name)?[ =]|/u:){QUOTE}?{_USER}{QUOTE}? (?:-[pPw] ?|/p:){ARGUMENT}",
        looks_chosen,
    ),
    # Redis, and then FTP and POP3.
    place(
        "secret",
        ["auth "],
        rf"(?:(?:(?<![^\n])|(?<=\\n))AUTH|(?<=> )(?i:auth)) (?:\w{{1,64}} )??{_LAST_ON_LINE}",
        looks_chosen,
    ),
    place("password", ["user "], rf"USER [^ ]{{1,100}}PASS {_LAST_ON_LINE}"),
]
