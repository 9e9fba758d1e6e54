"""Secrets that are known by their place in a URL, a command or a statement."""

import re
from collections.abc import Iterator
from functools import cache

from watchd.masking.values import Span, is_stand_in

_QUOTED = r"""\\?'([^'\n]{1,256}?)\\?'|\\?"([^"\n]{1,256}?)\\?\""""
_ARGUMENT = rf"""(?:{_QUOTED}|([^\s"'-][^\s]{{0,255}}(?<!["'`])))"""
_SAME_COMMAND = r"\b(?:(?:[ \t]|\\\n){1,40}+(?![|&;])\S{1,200}+(?<!;)){0,30}?(?:[ \t]|\\\n){0,40}?"
_HOST = r"@(?=[\w\[$<{(/-])"
_COOKIE_JAR = r"\t(?:true|false)\t[0-9]{1,12}\t[\w.-]{1,99}\t(\S{8,4096})"
_LINK = r"/[a-z_-]{5,20}/((?=[\w-]{0,40}(?-i:[0-9][A-Za-z]{1,9}[0-9]|[a-z][A-Z]{2}))[\w-]{20,512})"

# Each pattern is tried where its cue is found. Its last group that takes part is the secret.
_PLACES = {
    "://": (
        # A password may hold any character, but a port and a path are none.
        r"://[^\s/:?#\[]{0,256}:(?![0-9]{1,5}(?:[/#\"']\S{0,256}|\?\w{1,40}=\S{0,256}|,\w{2,99}[.:]\S{0,256})?@|\$\{?\w{1,40}\}?/)"
        rf"((?:(?!://)\S){{1,256}}){_HOST}",
        rf"://[^\s/:?#]{{0,256}}:([^\s/?#\"',]{{1,256}}){_HOST}",
        r"://([\w+=-]{20,512})(?::|:x-oauth-basic)?@",
    ),
    "hooks.slack.com/": (r"[\w.]+/(?:services|workflows|triggers)/([\w/-]{20,256})",),
    "/api/webhooks/": (r"/api/webhooks/([0-9]+/[\w-]{20,})",),
    "/incomingwebhook/": (r"/incomingwebhook/([\w/-]{20,256})",),
    "/webhookb2/": (r"/webhookb2/([\w@/-]{40,400})",),
    "infura.io/": (r"infura\.io/(?:ws/)?v3/(\w{32})",),
    "alchemy.com/": (r"alchemy\.com/v2/([\w-]{20,64})",),
    "code=": (r"(?<=[?&])code=((?=[\w%.+/-]{0,40}(?-i:[0-9]|[a-z][A-Z]))[\w%.+/=-]{20,512})",),
    "/reset": (_LINK,),
    "/invit": (_LINK,),
    "/verif": (_LINK,),
    "/magic": (_LINK,),
    "_session=": (r"_session=((?=[a-z]{0,40}[0-9])[0-9a-z]{32,512})\b",),
    "\ttrue\t": (_COOKIE_JAR,),
    "\tfalse\t": (_COOKIE_JAR,),
    "xox": (r"\b(xox[aoprs]-(?=[\w-]{0,20}(?-i:[0-9A-Z]))[\w-]{8,})",),  # Slack's can be short.
    "xapp-": (r"\b(xapp-[0-9]-\w+-[0-9]+-\w+)",),
    "flyv1 ": (r"flyv1 ([\w=,/+-]{40,})",),
    "jdbc:oracle:": (r"jdbc:oracle:\w{1,9}:\w{1,40}/(\S{1,256})@",),
    "rabbitmqctl ": (
        rf"rabbitmqctl +(?:add_user|change_password|authenticate_user) +\S{{1,80}} +{_ARGUMENT}",
    ),
    "bearer ": (r"bearer +((?=[\w.~+/-]{0,200}(?-i:[0-9]|[a-z][A-Z]{2}))[\w.~+/=-]{12,})",),
    "cookie:": (r"""cookie: *([\w.-]{1,256}=[^\n"'\\]{1,8192})""",),
    "curl": (
        rf"""curl{_SAME_COMMAND}\s(?:-[a-z]{{0,4}}u|--user|--proxy-user)[ =]*"""
        r"""(?:'[^\s:']{0,99}:([^'\n]{1,256})'|"[^\s:"]{0,99}:([^"\n]{1,256})"|"""
        r"""[^\s:"']{0,99}:(\S{1,256}(?<!["'`])))""",
        rf"""curl{_SAME_COMMAND}\s(?:-u|--user)[ =]*["']?([\w+/=-]{{20,256}}):["']?\s""",
        rf"""curl{_SAME_COMMAND}\s(?-i:-b|--cookie) +["']?([\w.-]{{1,99}}=[^\s"']+)""",
    ),
    "mysql": (rf"mysql\w{{0,9}}{_SAME_COMMAND} (?-i:-p){_ARGUMENT}",),
    "mariadb": (rf"mariadb{_SAME_COMMAND} (?-i:-p){_ARGUMENT}",),
    "mongo": (
        rf"mongo(?:sh|dump|restore|export|import)?(?= -| mongodb){_SAME_COMMAND} -p +{_ARGUMENT}",
    ),
    "sqlcmd": (rf"sqlcmd{_SAME_COMMAND} (?-i:-P) *{_ARGUMENT}",),
    "sqlplus ": (r"sqlplus +(?:-\w +)?\w{1,40}/(\S{1,256})@",),
    "smbclient": (rf"""smbclient{_SAME_COMMAND} -U *["']?[^\s%]{{1,80}}%([^\s"']+)""",),
    "vault login ": (r"vault login +((?=\S{0,99}[0-9])[\w.+/][\w.+/=-]{15,})",),
    "sshpass": (rf"sshpass +-p *{_ARGUMENT}",),
    " login ": (rf" login(?= -| [\w.:/-]{{1,99}} -){_SAME_COMMAND} -p +{_ARGUMENT}",),
    " -u ": (
        rf" -u +[\w.@-]{{1,80}} +-p +"
        rf"(?![\w.-]{{0,5}}(?:\s|$)|[0-9.:]+(?:[\s/]|$)|(?-i:[a-z_-]+)(?:\s|$)){_ARGUMENT}",
    ),
    "set password ": (rf"set password +(?:for +\S{{1,99}} *)?= *(?:password\()?(?:{_QUOTED})",),
    "redis-cli": (rf"redis-cli{_SAME_COMMAND} -a +{_ARGUMENT}",),
    "ldap": (rf"ldap(?:search|add|modify|delete|whoami){_SAME_COMMAND} (?-i:-w) +{_ARGUMENT}",),
    "zip ": (rf"zip{_SAME_COMMAND} (?-i:-P) +{_ARGUMENT}",),
    "7z": (rf"7z[az]?(?= [aextl] ){_SAME_COMMAND} -p{_ARGUMENT}",),
    "ssh-keygen": (rf"ssh-keygen{_SAME_COMMAND} (?-i:-[NP]) +{_ARGUMENT}",),
    "openssl ": (rf"openssl(?= enc| aes){_SAME_COMMAND} -k +{_ARGUMENT}",),
    "-password -": (rf"(?<=generic|nternet)-password{_SAME_COMMAND} -w +{_ARGUMENT}",),
    "net user ": (rf"net user +\S{{1,80}} +(?![/*]){_ARGUMENT} +/",),
    "neo4j_auth": (r"""neo4j_auth[=:] ?["']?\w{1,40}/([^\s"']+)""",),
    "snmp-server ": (r"snmp-server community (\S{4,256})",),
    "password 0 ": (r"password 0 (\S{6,256})(?=\r?\n|\Z)",),
    "secret 0 ": (r"secret 0 (\S{6,256})(?=\r?\n|\Z)",),
    "--password\n": (rf"--password\n *- +{_ARGUMENT}",),
    "lftp": (rf"""lftp{_SAME_COMMAND} -u +["']?[^\s,]{{1,80}},([^\s"']+)""",),
    " -a ": (r"""(?:(?<=http)|(?<=https)) -a +["']?[^\s:]{1,80}:([^\s"']+)""",),
    "htpasswd": (rf"htpasswd +-[a-z]{{0,4}}b[a-z]{{0,4}} +(?:\S{{1,256}} +){{1,2}}{_ARGUMENT}",),
    " pass:": (rf"(?:(?<=-pass)|(?<=-passin)|(?<=-passout)|(?<=-password)) pass:{_ARGUMENT}",),
    "echo ": (
        rf"echo +(?:-n +)?{_ARGUMENT} *\| *"
        r"(?:sudo -S|[^\n|]{0,200}--(?:password-stdin|with-token))",
        r"""echo +["']?[\w-]{1,40}:(\S{1,256}?)["']? *\| *(?:sudo +)?chpasswd""",
    ),
    "convertto-securestring": (rf"convertto-securestring +(?:-string +)?(?:{_QUOTED})",),
    "identified ": (
        rf"identified +(?:with +\w{{1,40}} +)?by +(?:password +)?(?:{_QUOTED})",
        r"(?-i:IDENTIFIED BY) +(?!PASSWORD|RANDOM)([^\s\"';]{4,256})",
    ),
    "machine ": (r"machine +\S{1,256}\s+login +\S{1,256}\s+password +(\S{1,256})",),
    "auth(": (rf"""(?<=basic)auth\( *["'][^"'\n]{{0,99}}["'], *(?:{_QUOTED})""",),
    "auth=(": (rf"""auth=\( *["'][^"'\n]{{0,99}}["'], *(?:{_QUOTED})""",),
    ".login(": (rf"""\.login\( *["'][^"'\n]{{1,99}}["'], *(?:{_QUOTED})""",),
    "akia": (r"(?-i:AKIA[A-Z0-9]{16})[\s,:;|\"']{1,9}([A-Za-z0-9+/]{40})(?![\w+/])",),
    "private-lines:": (r"[\w-]+: *[0-9]+\s+((?:[\w+/=]{4,80}\r?\n){1,60})",),  # PuTTY
    ":5432:": (r":5432:[\w*-]{1,64}:[\w*.-]{1,64}:(\S{1,256})",),  # .pgpass
    "$2": (r"(\$2[aby]\$[0-9]{2}\$[\w./]{53})",),  # bcrypt
}
# Go's database addresses have no scheme, so the search goes back from the host.
_BEFORE_TCP = re.compile(r"""(?<![^\s"'`=(])[\w.-]{1,64}:(\S{1,200})\Z""")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Most are never needed."""
    return re.compile(pattern, re.IGNORECASE)


def placed_values(text: str, lower: str) -> Iterator[Span]:
    for cue, patterns in _PLACES.items():
        at = lower.find(cue)
        while at >= 0:
            end = at + len(cue)
            for pattern in patterns:
                found = _compiled(pattern).match(text, at)
                if found and not is_stand_in(found[group := found.lastindex or 0][:256]):
                    yield found.span(group)
                    end = max(end, found.end(group))
            at = lower.find(cue, end)
    at = 0
    while (host := lower.find("@tcp(", at)) >= 0:
        found = _BEFORE_TCP.search(text, max(at, host - 256), host)
        if found and not is_stand_in(found[1]):
            yield found.span(1)
        at = host + 1
