"""Secrets that are known by their position in a URL, a command or a statement."""

import re
from collections.abc import Iterator
from functools import cache

from watchd.masking.values import Span, is_password, is_placeholder

_QUOTED = r"""\\?'([^'\n]{1,256}?)\\?'|\\?"([^"\n]{1,256}?)\\?\""""
_ARGUMENT = rf"""(?:{_QUOTED}|([^\s"'-][^\s]{{0,255}}(?<!["'`])))"""
_AFTER_USER = (
    r"""(?:'[^\s:,%']{0,99}[:,%]([^'\n]{1,256})'|"[^\s:,%"]{0,99}[:,%]([^"\n]{1,256})"|"""
    r"""[^\s:,%"']{0,99}[:,%](\S{1,256}(?<!["'`])))"""
)
_SAME_COMMAND = r"\b(?:(?:[ \t]|\\\n){1,40}+(?![|&;])\S{1,200}+(?<!;)){0,30}?(?:[ \t]|\\\n){0,40}?"
_HOST = r"@(?=[\w\[$<{(/-])"

# An option, and the commands in which its argument is a password, however that looks.
_PASSWORD_OPTIONS = {
    f"-p{_ARGUMENT}": ("mysql", "mariadb", "7z"),
    f"-p +{_ARGUMENT}": ("mongo", " login"),
    f"-P *{_ARGUMENT}": ("sqlcmd", "zip"),
    f"-a +{_ARGUMENT}": ("redis-cli",),
    f"-w +{_ARGUMENT}": ("ldap", "-generic-password", "-internet-password"),
    f"-[NP] +{_ARGUMENT}": ("ssh-keygen",),
    f"(?:-k +|-pass[a-z]* pass:){_ARGUMENT}": ("openssl",),
    f"(?:-[a-zA-Z]{{0,4}}[uU]|--user|--proxy-user)[ =]*{_AFTER_USER}": (
        "curl",
        "lftp",
        "smbclient",
    ),
}
# Each pattern is tried where its cue is found. Its last group that takes part is the secret.
_PATTERNS = [
    *(
        (command, rf"{command}\w{{0,9}}(?= ){_SAME_COMMAND}\s(?-i:{option})")
        for option, commands in _PASSWORD_OPTIONS.items()
        for command in commands
    ),
    # A password in a URL may hold any character, but a port and a path are no password.
    (
        "://",
        r"://[^\s/:?#\[]{0,256}:(?![0-9]{1,5}(?:[/#\"']\S{0,256}|\?\w{1,40}=\S{0,256}"
        rf"|,\w{{2,99}}[.:]\S{{0,256}})?@|\$\{{?\w{{1,40}}\}}?/)((?:(?!://)\S){{1,256}}){_HOST}",
    ),
    ("://", rf"://[^\s/:?#]{{0,256}}:([^\s/?#\"',]{{1,256}}){_HOST}"),
    ("://", r"://([\w+=-]{20,512})(?::|:x-oauth-basic)?@"),
    # Whoever has one of these links can use it.
    (
        "://",
        r"://(?:hooks\.[\w.]+/\w+|[\w./-]{0,120}?(?:/(?:(?:incoming)?web)?hook(?:s|b2)?"
        r"|/(?:reset|invit|verif|magic)[a-z_-]*|(?:infura\.io|alchemy\.com)/(?:ws/)?v[0-9]))"
        r"/(?!blob/|tree/|commit/)"
        r"((?=[\w%+/-]{0,60}(?-i:[0-9][A-Za-z]{1,9}[0-9]|[a-z][A-Z]{2}))[\w%+/=@.-]{20,512})",
    ),
    ("_session=", r"_session=((?=[a-z]{0,40}[0-9])[0-9a-z]{32,512})\b"),
    ("cookie:", r"""cookie: *([\w.-]{1,256}=[^\n"'\\]{1,8192})"""),
    ("curl", rf"""curl{_SAME_COMMAND}\s(?:-u|--user)[ =]*["']?([\w+/=-]{{20,256}}):["']?\s"""),
    ("curl", rf"""curl{_SAME_COMMAND}\s(?-i:-b|--cookie) +["']?([\w.-]{{1,99}}=[^\s"']+)"""),
    (" -a ", rf"(?:(?<=http)|(?<=https)) -a +{_AFTER_USER}"),
    (
        " -u ",
        r" -u +[\w.@-]{1,80} +-p +"
        rf"(?![\w.-]{{0,5}}(?:\s|$)|[0-9.:]+(?:[\s/]|$)|(?-i:[a-z_-]+)(?:\s|$)){_ARGUMENT}",
    ),
    ("sshpass", rf"sshpass +-p *{_ARGUMENT}"),
    ("htpasswd", rf"htpasswd +-[a-z]{{0,4}}b[a-z]{{0,4}} +(?:\S{{1,256}} +){{1,2}}{_ARGUMENT}"),
    ("rabbitmqctl ", rf"\w+ +(?:\w+_user|change_password) +\S{{1,80}} +{_ARGUMENT}"),
    ("net user ", rf"net user +\S{{1,80}} +(?![/*]){_ARGUMENT} +/"),
    ("echo ", rf"echo +(?:-n +)?{_ARGUMENT} *\| *(?:sudo -S|[^\n|]{{0,200}}--password-stdin)"),
    ("echo ", rf"echo +{_AFTER_USER} *\| *(?:sudo +)?chpasswd"),
    ("convertto-securestring", rf"[\w-]+ +(?:-string +)?(?:{_QUOTED})"),
    ("sqlplus ", r"sqlplus +(?:-\w +)?\w{1,40}/(\S{1,256})@"),
    ("jdbc:oracle:", r"jdbc:oracle:\w{1,9}:\w{1,40}/(\S{1,256})@"),
    ("neo4j_auth", r"""neo4j_auth[=:] ?["']?\w{1,40}/([^\s"']+)"""),
    (" 0 ", r"(?:(?<=password)|(?<=secret)) 0 (\S{6,256})(?=\r?\n|\Z)"),  # Cisco
    ("--password\n", rf"--password\n *- +{_ARGUMENT}"),  # A command's arguments in YAML
    ("snmp-server ", r"snmp-server community (\S{4,256})"),
    ("set password ", rf"set password +(?:for +\S{{1,99}} *)?= *(?:password\()?(?:{_QUOTED})"),
    ("identified ", rf"identified +(?:with +\w{{1,40}} +)?by +(?:password +)?(?:{_QUOTED})"),
    ("identified ", r"(?-i:IDENTIFIED BY) +(?!PASSWORD|RANDOM)([^\s\"';]{4,256})"),
    ("machine ", r"machine +\S{1,256}\s+login +\S{1,256}\s+password +(\S{1,256})"),  # .netrc
    (":5432:", r":5432:[\w*-]{1,64}:[\w*.-]{1,64}:(\S{1,256})"),  # .pgpass
    *(
        (call, rf"""\w+=?\( *["'][^"'\n]{{0,99}}["'], *(?:{_QUOTED})""")
        for call in ("auth(", "auth=(", "login(")
    ),
    ("private-lines:", r"[\w-]+: *[0-9]+\s+((?:[\w+/=]{4,80}\r?\n){1,60})"),  # PuTTY
    ("xox", r"\b(xox[aoprs]-(?=[\w-]{0,20}(?-i:[0-9A-Z]))[\w-]{8,})"),  # Slack's can be short.
    ("xapp-", r"\b(xapp-[0-9]-\w+-[0-9]+-\w+)"),
    ("$2", r"(\$2[aby]\$[0-9]{2}\$[\w./]{53})"),  # bcrypt
]
# In any other command, these options take a password only if their argument looks like one.
_ANY_OPTION = re.compile(rf" -(?:[PwN] +{_ARGUMENT}|[uU] +{_AFTER_USER})")
# Go's database addresses have no scheme, so the search goes back from the host.
_BEFORE_TCP = re.compile(r"""(?<![^\s"'`=(])[\w.-]{1,64}:(\S{1,200})\Z""")


def find_by_position(text: str, lower: str) -> Iterator[Span]:
    for cue, pattern in _PATTERNS:
        at = 0
        while (at := lower.find(cue, at)) >= 0:
            found, at = _compile(pattern).match(text, at), at + len(cue)
            if found and not is_placeholder(found[group := found.lastindex or 0][:256]):
                yield found.span(group)
                at = max(at, found.end(group))
    for found in _ANY_OPTION.finditer(text):
        if is_password(found[group := found.lastindex or 0]):
            yield found.span(group)
    at = 0
    while (host := lower.find("@tcp(", at)) >= 0:
        found = _BEFORE_TCP.search(text, max(at, host - 256), host)
        if found and not is_placeholder(found[1]):
            yield found.span(1)
        at = host + 1


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    """Patterns are compiled on first use, because most are never needed."""
    return re.compile(pattern, re.IGNORECASE)
