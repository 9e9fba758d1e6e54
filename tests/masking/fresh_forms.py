"""Two batches of forms by a second writer, who had not fitted the rules to either."""

from masking.forms import (
    ALPHANUMERIC,
    KEY,
    chosen,
    drawn,
    encoded,
    forms_in,
    hexadecimal,
    joined,
    letters,
    one_of,
    some_uuid,
)

WORD = one_of(drawn(ALPHANUMERIC, 10, 24), drawn("abcdefghijklmnopqrstuvwxyz0123456789", 10, 24))
SIGNS = joined(letters(1), drawn(ALPHANUMERIC + "!@#%^*_-+.~", 9, 22), letters(1))
PASSWORD = one_of(SIGNS, drawn(ALPHANUMERIC, 10, 24), chosen)

PASSWORD_FORMS = r"""
MAIL_PASSWORD=@@<nl>MAIL_PORT=587
set "DB_PASS=@@"
setx SMTP_PWD @@
$pw = ConvertTo-SecureString '@@' -AsPlainText -Force
echo '@@' | docker login -u ci --password-stdin registry.example.com
echo 'deploy:@@' | sudo chpasswd
echo @@ | sudo -S apt update
sqlcmd -S db -U sa -P '@@' -Q 'select 1'
ldapsearch -x -D cn=admin,dc=x -w @@ -b dc=x
keytool -list -keystore a.jks -storepass @@
openssl pkcs12 -export -in a.pem -passout pass:@@
az login --service-principal -u app -p @@ --tenant t
mosquitto_pub -h broker -u dev -P @@ -t a
htpasswd -b .htpasswd admin @@
rabbitmqctl add_user worker @@
smbclient //nas/share -U 'bob%@@'
aws ssm put-parameter --name /prod/db/password --value '@@' --type SecureString
kubectl create secret generic db --from-literal=dbpw=@@
helm install x --set auth.rootPassword=@@,auth.database=app
curl --proxy-user 'bob:@@' https://example.com
machine api.example.com<nl>  login bob<nl>  password @@
ENV ADMIN_PASSWORD @@
    - name: DB_PASSWORD<nl>      value: "@@"
password: >-<nl>  @@<nl>user: a
db_password: &pw !!str @@
variable "db_password" {<nl>  type    = string<nl>  default = "@@"<nl>}
  ~ master_password = "old" -> "@@"
{"ParameterKey": "DBPassword", "ParameterValue": "@@"}
"db_password": {<nl>  "sensitive": true,<nl>  "value": "@@"<nl>}
network={<nl> ssid="home"<nl> psk="@@"<nl>}
requirepass @@
bindpw @@
define( 'AUTH_SALT', '@@' );
ALTER ROLE app WITH LOGIN ENCRYPTED PASSWORD '@@';
CREATE USER a@'%' IDENTIFIED WITH mysql_native_password BY '@@';
INSERT INTO users (name, password, role) VALUES ('bob', '@@', 'admin');
SET PASSWORD FOR 'a'@'h' = '@@';
<esc>[34;1m"password"<esc>[0m<esc>[1;39m: <esc>[0m<esc>[0;32m"@@"<esc>[0m
-  secret_key_base: old<nl>+  secret_key_base: @@
    12→    - name: REDIS_PASSWORD<nl>    13→      value: @@
The admin password is @@ and it should be changed.
I reset the password for the deploy user to `@@`.
Log in with admin / @@
A temporary password is generated for root@localhost: @@
requests.get(url, auth=("bob", "@@"))
smtp.login("bob@example.com", "@@")
ds.setPassword("@@");
await page.fill('#password', '@@');
Passwort: @@
export RESTIC_PASSWORD=$'@@'
DB_PW: @@
mysqldump --user=root --password @@ shop
pg_dump 'host=db password=@@'
7z a -p@@ out.7z dir
gpg --batch --passphrase '@@' -d a.gpg
ssh-keygen -t ed25519 -N '@@' -f id
net user bob @@ /add
nmcli dev wifi connect home password @@
cqlsh db -u cassandra -p @@
ipmitool -H bmc -U admin -P @@ power status
security add-generic-password -a me -s app -w '@@'
lftp -u bob,@@ ftp.example.com
http -a bob:@@ example.com
openssl enc -aes-256-cbc -k @@ -in a
127.0.0.1:6379> AUTH @@
CONFIG SET requirepass "@@"
[client]<nl>user=root<nl>password="@@"
auth:<nl>  user: a<nl>  pass: @@
basic_auth_users:<nl>  bob: @@
NEO4J_AUTH=neo4j/@@
stringData:<nl>  url: @@<nl>kind: Secret
secrets:<nl>  db: @@
:password => '@@',
'pwd' => '@@',
db.createUser({user:'a',pwd:'@@'})
new NetworkCredential("bob", "@@")
DriverManager.getConnection(url, "root", "@@")
mysqli_connect('localhost', 'root', '@@', 'db')
<input type="password" value="@@">
<user username="tomcat" password="@@" roles="x"/>
UPDATE users SET password = crypt('@@', gen_salt('bf'));
-[ RECORD 1 ]--<nl>name     | bob<nl>password | @@
| user | password |<nl>|---|---|<nl>| bob | @@ |
user<tab>password<nl>bob<tab>@@
     1<tab>user,password<nl>     2<tab>bob,@@
Password:<nl>@@
user: bob, pw: @@
The password's @@, don't share it
creds are admin:@@
my password is "@@"
Default credentials: admin / @@
enable secret 0 @@
username admin password 0 @@
snmp-server community @@ RO
密码：@@
command: ["redis-server", "--requirepass", "@@"]
args:<nl>  - --password<nl>  - @@
"""
WORD_FORMS = r"""
sqlplus scott/@@@orcl
curl -d 'grant_type=password&username=a&password=@@' https://example.com
app:@@@tcp(db:3306)/shop?parseTime=true
jdbc:oracle:thin:scott/@@@db:1521:orcl
rediss://:@@@cache:6380/0
Driver={ODBC Driver 18};Server=db;Uid=sa;Pwd={@@};
db.example.com:5432:shop:app:@@
{"SecretString": "{\"username\":\"a\",\"password\":\"@@\"}"}
"{\\\"clientSecret\\\": \\\"@@\\\"}"
{&quot;password&quot;:&quot;@@&quot;}
data=%7B%22password%22%3A%22@@%22%7D
<password><![CDATA[@@]]></password>
<add key="SmtpPassword" value="@@" />
<property><nl>  <name>fs.s3a.secret.key</name><nl>  <value>@@</value><nl></property>
<wsse:Password Type="PasswordText">@@</wsse:Password>
username,password,role<nl>bob,@@,admin<nl>
POSTGRES_PASSWORD: ${PG_PW:-@@}
sftp://bob:@@@files.example.com
Data Source=db;User ID=sa;Password=@@;
"""
KEY_FORMS = r"""
set -gx LINEAR_API_KEY @@
setenv VAULT_TOKEN @@
[Environment]::SetEnvironmentVariable('API_TOKEN', '@@', 'User')
gh secret set DEPLOY_KEY --body '@@'
aws configure set aws_secret_access_key @@
npm config set //registry.example.com/:_authToken @@
ngrok config add-authtoken @@
curl -H 'X-Auth-Key: @@' https://api.example.com
curl -H "Ocp-Apim-Subscription-Key: @@" https://x.example.com
curl -u @@: https://api.example.com/v1/charges
> Authorization: SSWS @@
< set-cookie: _app_sess=@@; path=/; HttpOnly
curl -b 'sid=@@; theme=dark' https://example.com
#HttpOnly_.example.com<tab>TRUE<tab>/<tab>TRUE<tab>1790000000<tab>sessionid<tab>@@
https://example.com/cb#access_token=@@&state=1
https://fn.azurewebsites.net/api/run?code=@@
api_keys:<nl>  - @@<nl>
tokens = ["@@"]
{"value": "@@", "key": "API_SECRET"}
<key>APIKey</key><nl><string>@@</string>
 id | name | api_key<nl>----+------+--------<nl>  1 | ci   | @@<nl>
| Stripe secret | `@@` |
│ JWT_SECRET   │ @@ │
Key             Value<nl>---             -----<nl>secret_id       @@<nl>
NAME      TOKEN                      EXPIRES<nl>ci        @@   never<nl>
config/app.yml-7-  token:<nl>config/app.yml-8-    @@
Here's my API key, use it for the tests: @@
Your new access token:<nl><nl>    @@<nl>
**Client secret:** @@
Use @@ as the API key.
os.environ.get("SECRET_KEY", "@@")
const token = process.env.TOKEN || '@@';
req.Header.Set("X-Api-Key", "@@")
const API_KEY: &str = "@@";
#define WIFI_PASS "@@"
var jwtKey = []byte("@@")
DEPLOY_TOKEN ?= @@
export OPENWEATHER_APPID=@@
TWILIO_AUTH=@@
declare -x CI_JOB_TOKEN="@@"
env:<nl>  - {name: API_TOKEN, value: @@}
vault kv put secret/app api=@@
fly secrets set STRIPE=@@
echo -n '@@' | gcloud secrets create k --data-file=-
kubeadm join 10.0.0.1:6443 --token @@
cloudflared tunnel run --token @@
PRIVATE-TOKEN: @@
headers={'x-functions-key': '@@'}
Authorization: Token token="@@"
[('Authorization', 'Bearer @@')]
wss://rt.example.com/socket?vsn=1&apikey=@@
https://example.com/reset-password/@@
https://api.example.com/v1?appid=@@&q=x
npmAuthToken: "@@"
[registry]<nl>token = "@@"
github.com:<nl>    oauth_token: @@
stripe.api_key = '@@'
new Client({ accessKey: `@@` })
jwt.sign(payload, '@@')
storePassword '@@'
Access key ID,Secret access key<nl>abc,@@
Unseal Key 1: @@
Token (shown once) -> @@
the webhook signing secret (@@) was rotated
Set the key in your env:<nl>```<nl>@@<nl>```
$ cat ~/.vault-token<nl>@@
"env": {"BRAVE_KEY": "@@"}
"args": ["--api-key", "@@"]
"""
HEXADECIMAL_FORMS = r"""
https://b.s3.amazonaws.com/a?X-Amz-Expires=60&X-Amz-Signature=@@
SENTRY_DSN=https://@@@o1.ingest.sentry.io/2
https://mainnet.infura.io/v3/@@
DD_APP_KEY=@@ ./run
"""
ENCODED_FORMS = r"""
APP_KEY=base64:@@
Endpoint=sb://a.example.net/;SharedAccessKeyName=root;SharedAccessKey=@@
{"auths":{"ghcr.io":{"auth":"@@"}}}
kind: Secret<nl>metadata:<nl>  name: db<nl>data:<nl>  DATABASE_URL: @@<nl>
    client-key-data: @@
[Interface]<nl>PrivateKey = @@<nl>
Proxy-Authorization: Basic @@
_auth=@@
"""
UUID_FORMS = r"""
HEROKU_API_KEY=@@
Your API key is @@.
X-Postmark-Server-Token: @@
"""
FORMS = [
    *forms_in(PASSWORD_FORMS, PASSWORD),
    *forms_in(WORD_FORMS, WORD),
    *forms_in(KEY_FORMS, KEY),
    *forms_in(HEXADECIMAL_FORMS, hexadecimal(32)),
    *forms_in(ENCODED_FORMS, encoded),
    *forms_in(UUID_FORMS, some_uuid),
]
