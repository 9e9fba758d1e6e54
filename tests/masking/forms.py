"""Secrets with random values, in the forms in which agents meet them. `@@` is the secret."""

import base64
import string
import uuid

ALPHANUMERIC = string.ascii_letters + string.digits
WORDS = "summer rain dragon falcon river orange winter castle monkey silver garden planet".split()


def drawn(alphabet, fewest, most=None):
    return lambda rng: "".join(rng.choices(alphabet, k=rng.randint(fewest, most or fewest)))


def one_of(*makers):
    return lambda rng: rng.choice(makers)(rng)


def joined(*parts):
    return lambda rng: "".join(part if isinstance(part, str) else part(rng) for part in parts)


def encoded(rng):
    return base64.b64encode(rng.randbytes(rng.choice([16, 18, 24, 30, 32, 64]))).decode()


def chosen(rng):
    first, second = (word.title() for word in rng.sample(WORDS, 2))
    return f"{first}{rng.choice(['', '.', '-', '_'])}{second}{rng.randint(1, 2030)}" + rng.choice(
        ["", "!"]
    )


def letters(count):
    return drawn(ALPHANUMERIC, count)


def hexadecimal(count):
    return drawn("0123456789abcdef", count)


def url_safe(count):
    return drawn(ALPHANUMERIC + "-_", count)


def some_uuid(rng):
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


KEY = one_of(drawn(ALPHANUMERIC, 20, 48), hexadecimal(32), hexadecimal(64), encoded, url_safe(43))
TOKEN = one_of(KEY, KEY, KEY, some_uuid)
SYMBOLS = drawn(ALPHANUMERIC + "!#$%&()*+,-./:;<=>?@[]^_{|}~", 12, 24)
PASSWORD = one_of(SYMBOLS, SYMBOLS, drawn(ALPHANUMERIC, 12, 24), encoded, chosen)
KEY_LINES = joined(*[drawn(ALPHANUMERIC + "+/", 64), "\n"] * 5, letters(20))
ARMOUR = "-----{} PRIVATE" + " KEY-----"

PASSWORD_FORMS = r"""
DB_PASSWORD=@@
export PGPASSWORD='@@'
MYSQL_ROOT_PASSWORD="@@"
DB_PASSWORD_STAGING=@@
SMTP_PASS=@@
docker run -e POSTGRES_PASSWORD=@@ postgres
    POSTGRES_PASSWORD: @@
      - REDIS_PASSWORD=@@
  password: @@
password = @@
spring.datasource.password=@@
{"user": "app", "password": "@@"}
{\"db\":{\"password\":\"@@\"}}
conn = connect(host="db", password="@@")
const dbPassword = '@@';
'password' => '@@',
- name: DB_PASSWORD<nl>  value: @@
{"name": "DB_PASSWORD", "value": "@@"}
<password>@@</password>
<add key="SmtpPassword" value="@@" />
Server=db;Uid=sa;Pwd=@@;
Host=db;Username=app;Password=@@;Database=app
CREATE USER app WITH PASSWORD '@@';
ALTER USER 'app'@'%' IDENTIFIED BY '@@';
postgres://app:@@@db.example:5432/app
REDIS_URL=redis://:@@@cache:6379/0
mongodb+srv://app:@@@cluster0.example.net/?w=majority
curl -u admin:@@ https://example.com
mysql -u root -p'@@' app
sshpass -p '@@' ssh me@host
docker login -u me -p @@ registry.example
deploy --password=@@
deploy --db-password @@ --now
machine example.com login me password @@
The password is @@
**Password:** `@@`
define('DB_PASSWORD', '@@');
requirepass @@
<esc>[01;31m<esc>[KDB_PASSWORD<esc>[m<esc>[K=@@
DB_<esc>[1mPASSWORD<esc>[0m=<esc>[32m@@<esc>[0m
"""
TOKEN_FORMS = r"""
API_KEY=@@
STRIPE_KEY=@@
AZURE_OPENAI_KEY=@@
APP_KEY=base64:@@
AWS_SECRET_ACCESS_KEY=@@
aws_secret_access_key = @@
aws configure set aws_secret_access_key @@
"SENTRY_TOKEN_RO": "@@"
ENV API_TOKEN @@
client_secret: @@
{"access_token":"@@","token_type":"bearer"}
apiKey: '@@',
os.environ["SERVICE_TOKEN"] = "@@"
Authorization: Bearer @@
Authorization: ApiKey @@
curl -H 'Authorization: Basic @@' example.com
curl -H "X-Api-Key: @@" example.com
Cookie: theme=dark; sid=@@
https://example.com/v1?api_key=@@&page=2
//registry.example/:_authToken=@@
deploy --token @@
gh secret set DEPLOY_TOKEN --body @@
"""
KEY_FORMS = r"""
{"auths":{"ghcr.io":{"auth":"@@"}}}
    client-key-data: @@
https://example.com/blob?sv=2024&sig=@@
AccountName=app;AccountKey=@@;EndpointSuffix=example.net
"""
TOKENS = [
    joined("gh", "p_", letters(36)),
    joined("github", "_pat_", letters(22), "_", letters(59)),
    joined("gl", "pat-", url_safe(20)),
    joined("sk-", "ant-api03-", url_safe(93), "AA"),
    joined("sk-", "proj-", url_safe(74), "T3Blbk", "FJ", url_safe(74)),
    joined("sk", "_live_", letters(24)),
    joined("xo", "xb-", drawn(string.digits, 12), "-", drawn(string.digits, 12), "-", letters(24)),
    joined("AK", "IA", drawn(string.ascii_uppercase + "234567", 16)),
    joined("AI", "za", url_safe(35)),
    joined("np", "m_", letters(36)),
    joined("h", "f_", drawn(string.ascii_letters, 34)),
    joined("S", "G.", url_safe(22), ".", url_safe(43)),
    joined("sb_", "secret_", url_safe(31)),
    joined("sntry", "u_", hexadecimal(64)),
    joined("do", "p_v1_", hexadecimal(64)),
    joined(drawn("123456789", 10), ":AA", url_safe(33)),
    joined("ey", "JhbGciOiJIUzI1NiJ9.ey", "J", url_safe(60), ".", url_safe(43)),
]


def forms_in(text, maker):
    lines = text.replace("<esc>", "\x1b").replace("<tab>", "\t").strip("\n").split("\n")
    return [(line.replace("<nl>", "\n"), maker) for line in lines]


FORMS = [
    *forms_in(PASSWORD_FORMS, PASSWORD),
    *forms_in(TOKEN_FORMS, TOKEN),
    *forms_in(KEY_FORMS, KEY),
    *(("It printed @@ and ended.", maker) for maker in TOKENS),
    (f"{ARMOUR.format('BEGIN')}\n@@\n{ARMOUR.format('END')}", KEY_LINES),
]


def samples(forms, rng, count):
    """Each form's text, with its secret."""
    for form, maker in forms:
        for _ in range(count):
            yield form, form.replace("@@", secret := maker(rng), 1), secret


def shows(text, secret, form=""):
    """Whether any six characters of it can be read."""
    parts = (secret[at : at + 6] for at in range(len(secret) - 5))
    return any(part in text and part not in form for part in parts)
