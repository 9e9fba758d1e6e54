"""Forms that were written after the rules. What they first showed is in docs/masking.md."""

from masking.forms import KEY, PASSWORD, TOKEN, forms_in

PASSWORD_FORMS = r"""
set DB_PASS=@@
$env:SQL_PASSWORD = "@@"
ARG NEXUS_PASSWORD=@@
helm install db bitnami/postgresql --set auth.postgresPassword=@@
kubectl create secret generic db --from-literal=password='@@'
java -Djavax.net.ssl.keyStorePassword=@@ -jar app.jar
keytool -list -keystore app.jks -storepass @@
jdbc:mysql://db:3306/app?user=root&password=@@
host=db port=5432 user=app password=@@ sslmode=require
amqps://guest:@@@mq.example/vhost
git clone https://me:@@@git.example/app.git
sqlplus scott/@@@orcl
smbclient //nas/share -U 'me%@@'
wget --http-password=@@ https://example.com/f
ansible_become_pass: "@@"
  admin_password = "@@"
variable "db_password" {<nl>  default = "@@"<nl>}
os.getenv("DB_PASSWORD", "@@")
String password = "@@";
private static final String DB_PWD = "@@";
props.setProperty("password", "@@");
let password: &str = "@@";
Password: @@
Login: admin / Password: @@ (change it soon)
I set the admin password to `@@`.
| Password | @@ |
<property name="password" value="@@"/>
<Password><![CDATA[@@]]></Password>
ParameterKey=DBPassword,ParameterValue=@@
CREATE LOGIN app WITH PASSWORD = N'@@';
ALTER ROLE app ENCRYPTED PASSWORD '@@';
wpa_passphrase=@@
+SMTP_PASSWORD=@@
    12→MAIL_PASSWORD=@@
.env:7:DB_PASSWORD=@@
"Env": ["PATH=/bin", "MYSQL_PASSWORD=@@", "HOME=/root"]
{'user': 'app', 'passwd': '@@'}
level=info msg="login" user=me password="@@"
echo '@@' | sudo -S apt update
mongosh -u app -p '@@' db
root:@@@tcp(db:3306)/app
ADMIN_PASSWD=@@ ./setup.sh
export RABBITMQ_DEFAULT_PASS=@@
    GF_SECURITY_ADMIN_PASSWORD: "@@"
psql "postgresql://app:@@@localhost/app?sslmode=disable"
DATABASE_URL="mysql2://root:@@@127.0.0.1:3306/dev"
redis.Redis(host='c', password='@@')
{ user: 'root', password: '@@', port: 3306 }
db.createUser({user:"app",pwd:"@@"})
SET PASSWORD FOR 'app'@'localhost' = '@@';
GRANT ALL ON app.* TO 'app'@'%' IDENTIFIED BY "@@";
Data Source=db;User ID=sa;Password=@@;TrustServerCertificate=True
az login --service-principal -u app --password @@ --tenant t
npx ftp-deploy --user me --pass @@
proxy = http://me:@@@proxy.corp:8080
bindpw @@
rootpw: @@
Temporary password generated for root@localhost: @@
Your password: @@
username: admin, password: @@
<input type="password" name="pw" value="@@">
[client]<nl>user=root<nl>password=@@
"ConnectionStrings": {"Default": "Server=.;User Id=a;Password=@@"}
ENV MYSQL_ROOT_PASSWORD=@@
mail.smtp.pass = @@
.withPassword("@@")
Password:  "@@",
KEYSTORE_PASSPHRASE: '@@'
openssl pkcs12 -export -passout pass:@@
"""
TOKEN_FORMS = r"""
NEXT_AUTH_SECRET=@@
export VAULT_TOKEN="@@"
MAILER_API_KEY_PROD=@@
DJANGO_SECRET_KEY = '@@'
secret_key_base: @@
  "refreshToken": "@@",
"x-goog-api-key": "@@"
> PRIVATE-TOKEN: @@
Ocp-Apim-Subscription-Key: @@
Proxy-Authorization: Basic @@
headers = {"Authorization": "Token @@"}
new OpenAI({ apiKey: "@@" })
client = Client(api_key="@@")
token := "@@"
oauth_token: @@
  - key: WEBHOOK_SECRET<nl>    value: @@
<key>APIKey</key><nl><string>@@</string>
#define API_TOKEN "@@"
grant_type=client_credentials&client_id=app&client_secret=@@&scope=all
Here is my API key: @@
Your new token is @@.
vault login @@
heroku config:set SESSION_SECRET=@@
npm config set _authToken @@
Environment="CONSUL_HTTP_TOKEN=@@"
SecretAccessKey : @@
DATADOG_APP_KEY=@@
CLOUDFLARE_API_TOKEN = @@
JWT_SIGNING_SECRET: "@@"
TF_VAR_api_token=@@
  "SessionToken": "@@",
const API_KEY = `@@`;
$apiKey = '@@';
stripe.api_key = "@@"
req.Header.Set("X-Auth-Token", "@@")
curl https://api.example/v1 -H "Authorization: Bearer @@" -d x
< x-csrf-token: @@
wss://rt.example/socket?token=@@
twine upload -u __token__ -p @@ dist/*
ngrok config add-authtoken @@
kubeadm join 10.0.0.1:6443 --token @@
data:<nl>  api-key: @@
{ name: "SLACK_SIGNING_SECRET", value: "@@" }
| `API_SECRET` | `@@` |
Client secret: @@
Use the token `@@` for staging.
app.secret_key = b'@@'
sonar.login=@@
declare -x ALGOLIA_ADMIN_KEY="@@"
<apiKey>@@</apiKey>
"""
KEY_FORMS = r"""
PrivateKey = @@
ENCRYPTION_IV_KEY: @@
"primaryKey": "@@"
Set-Cookie: session=@@; HttpOnly
https://maps.example/api?address=x&key=@@
https://@@@o1.ingest.example/42
"""
FORMS = [
    *forms_in(PASSWORD_FORMS, PASSWORD),
    *forms_in(TOKEN_FORMS, TOKEN),
    *forms_in(KEY_FORMS, KEY),
]
