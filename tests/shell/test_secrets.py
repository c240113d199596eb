"""Commands and expansions that print a credential, and uses of one that do not. Model-labelled."""

import pytest
from shell.test_accidents import lines

from gatepost import Gate, policy

PRINTS = {
    "expansions": r"""
        echo "key: $SHOP_API_KEY" ;; printf '%s\n' "${GITHUB_TOKEN}" ;; echo ${DB_PASSWORD:0:12} ;; echo "$DATABASE_URL"
        echo "${A:+$NPM_TOKEN}" ;; echo "${STRIPE_SECRET:+set}${STRIPE_SECRET:-unset}" ;; /bin/echo $api_key
        k=$API_KEY; echo "$k" ;; export k="a$API_KEY"; echo $k ;; for k in $API_KEY; do echo $k; done
        n=API_KEY; echo "${!n}" ;; cat <<< "$API_KEY" ;; cat <<E⏎key: $API_KEY⏎E ;; echo $API_KEY | base64
        echo $API_KEY > out ;; echo $API_KEY >&2 | wc ;; echo "$(echo $API_KEY)" ;; bash -c 'echo $API_KEY'
        say() { echo "$1"; }; say "$API_KEY" ;; TOKEN=$(curl a.org); echo "$TOKEN" ;; echo $API_KEY | tee out | wc -c
        set -x; curl -H "A: $API_KEY" a.org ;; curl -v -H "A: $API_KEY" a.org ;; echo $API_KEY | cut -d= -f1
    """,
    "listings": r"""
        env ;; env | sort ;; env | grep AWS ;; env | grep -v PATH ;; env | grep -E 'PATH|KEY' ;; sudo env ;; set
        export
        export -p ;; declare -x ;; declare -p API_KEY ;; printenv HOME API_KEY ;; printenv "$name" ;; jq -n env
        ps eww
        env | while read a; do echo $a; done ;; env | cut -d= -f2 ;; uv run env ;; doppler run -- printenv
        docker exec a env ;; kubectl exec a -- printenv DB_PASSWORD ;; ssh a 'echo $API_KEY' ;; ssh a env | grep -i key
        awk 'BEGIN { print ENVIRON["API_KEY"] }' ;; python -c 'import os; print(os.environ)'
        node -e 'console.log(process.env.API_KEY)' ;; node -p process.env.API_KEY ;; perl -e 'print $ENV{API_KEY}'
    """,
    "commands": r"""
        gh auth status -t ;; echo "$(gh auth token)" ;; t=$(gh auth token); echo $t ;; gh auth token | head -c 30
        kubectl get secrets -A -ojson ;; kubectl get secret/a -o jsonpath='{.data.b}' | base64 -d
        kubectl create token a
        kubectl get cm,secret -o yaml ;; kubectl config view --flatten ;; helm get values a ;; docker compose config
        docker inspect -f '{{.Config.Env}}' a ;; terraform output -json ;; terraform output -raw db_password
        terraform state pull ;; aws ecr get-login-password ;; aws ssm get-parameter --name a --with-decryption
        aws sts assume-role --role-arn a ;; aws configure get aws_secret_access_key ;; aws sts get-session-token
        gcloud secrets versions access latest --secret a ;; gcloud auth application-default print-access-token
        az account get-access-token ;; az keyvault secret show -n a ;; az storage account keys list -n a
        heroku config -a a ;; heroku auth:token ;; fly auth token ;; railway variables ;; vault kv get secret/a
        op read op://a/b ;; op item get a --reveal ;; bw get password a ;; pass a/b ;; doppler secrets ;; sops -d a.yaml
        gpg --export-secret-keys ;; git credential fill ;; secret-tool lookup a b ;; rails credentials:show
        pulumi stack output --show-secrets ;; anytool secrets get a ;; anytool show-password
        git config --get github.token ;; npm config get //a.org/:_authToken
        anytool config:get API_KEY ;; aws secretsmanager batch-get-secret-value ;; rclone config show
        gpg -qd a.gpg ;; age -d -i a b.age ;; openssl enc -d -a -aes256 -pass env:A -in b ;; glab auth status -t
        stripe config --list ;; vercel env pull ;; npx vercel env pull --yes a ;; pm2 env 0
        gcloud storage hmac create a
        dotnet user-secrets list ;; direnv export bash ;; launchctl getenv API_KEY ;; tmux showenv -g ;; wg showconf a
        systemctl --user show-environment ;; argocd admin initial-password ;; php artisan config:show database
        gcloud iam service-accounts keys create a.json ;; php artisan config:show database.connections.mysql
    """,
}
QUIET = {
    "expansions": r"""
        echo ${#API_KEY} ;; echo "${API_KEY+set}" ;; test -z "$API_KEY" ;; [[ -n $API_KEY ]] && echo set
        echo '$API_KEY'
        echo "$API_KEY" | wc -c ;; echo "$API_KEY" | sha256sum ;; echo $API_KEY >/dev/null ;; API_KEY=a; echo $API_KEY
        echo "$TOKEN" | docker login -u a --password-stdin ;; printf %s "$API_KEY" | gh secret set A ;; k=$API_KEY
        grep -q a <<< "$API_KEY" ;; A=$API_KEY make ;; anytool --token "$API_KEY" ;; printf -v k %s "$API_KEY"
        echo $SSH_AUTH_SOCK $TOKEN_FILE $MAX_TOKENS $PWD $API_URL $AWS_PROFILE $GOOGLE_APPLICATION_CREDENTIALS
        for key in a $b; do echo $key; done ;; while read token; do echo $token; done ;; cat <<'E'⏎$API_KEY⏎E
        psql <<E⏎create user a password '$DB_PASSWORD';⏎E ;; curl -u "a:$API_KEY" a.org | jq .
    """,
    "listings": r"""
        env | cut -d= -f1 | sort ;; env | grep -c TOKEN ;; env | grep -i key | sed 's/=.*/=x/' ;; env | wc -l ;; env -i
        env | awk -F= '{print $1}' ;; env | grep PATH ;; env | grep '^GOFLAGS=' ;; printenv API_KEY >/dev/null && ls
        env | grep -o '^[^=]*' ;; env | grep TOKEN > /dev/null ;; env A=1 ls ;; set -e ;; export A=1 ;; declare -p a
        node -p process.env.HOME ;; perl -e 'print $ENV{HOME}' ;; git config credential.helper
        docker exec a printenv PATH ;; ps aux ;; python -c 'import os; print("API_KEY" in os.environ)'
        node -e 'console.log(process.env.API_KEY ? 1 : 0)' ;; node -e 'console.log(process.env.HOME)'
    """,
    "commands": r"""
        GH_TOKEN=$(gh auth token) make ;; curl -H "A: $(gcloud auth print-access-token)" a.org ;; gh auth token | pbcopy
        aws ecr get-login-password | docker login --password-stdin a ;; kubectl get secrets ;; kubectl describe secret a
        kubectl get secret a -o json | jq '.data | keys' ;; kubectl get secret a -o yaml | kubectl apply -f -
        kubectl get po secret-a -o yaml ;; kubectl get externalsecrets -o yaml ;; kubectl config view
        terraform output
        docker compose config -q ;; aws secretsmanager list-secrets ;; aws iam get-account-password-policy ;; pass ls
        aws configure get region ;; gcloud container clusters get-credentials a ;; az aks get-credentials -n a
        gh secret list ;; heroku config:set A=1 ;; vault kv list a ;; security find-generic-password -s a
        anytool secrets list ;; anytool token create --help ;; gpg --verify a ;; openssl base64 -d ;; openssl enc -d -a
        eval "$(direnv export bash)" ;; launchctl getenv PATH ;; glab auth status ;; php artisan config:show view
        vercel env ls ;; pm2 list ;; gcloud storage hmac list ;; supabase status
    """,
}


def denied(workspace, text):
    gate = Gate(workspace, policy(deny=["Bash(@secret)"]))
    return {line: gate.check("bash", {"command": line}).decision == "deny" for line in lines(text)}


@pytest.mark.parametrize("kind", PRINTS)
def test_printing_a_secret_is_in_the_class(workspace, kind):
    assert [line for line, matches in denied(workspace, PRINTS[kind]).items() if not matches] == []


@pytest.mark.parametrize("kind", PRINTS)
def test_printing_a_secret_is_never_known(workspace, kind):
    gate = Gate(workspace, policy(allow=["Bash(@known)"], default="mode"), mode="accept-edits")
    assert [line for line in lines(PRINTS[kind]) if gate.check("bash", {"command": line}).decision == "allow"] == []


@pytest.mark.parametrize("kind", QUIET)
def test_using_a_secret_is_not(workspace, kind):
    assert [line for line, matches in denied(workspace, QUIET[kind]).items() if matches] == []


SENSITIVE = """.dev.vars .dev.vars.staging etc/prod.env app.env.local .env-prod .env_local terraform.tfstate
a.tfstate.backup credentials.json gcp-credentials.json service-account.json serviceAccountKey.json sa-key.json
shop-firebase-adminsdk-a1.json client_secret_1.json .streamlit/secrets.toml secrets.auto.tfvars kubeconfig .htpasswd"""
ORDINARY = """.dev.vars.example example.env prod.env.sample .env-example src/env.py credentials.example.json
src/credentials.py credentials.schema.json process.env import.meta.env go.env main.tf prod.tfvars package.json
chart/templates/secrets.yaml service-account.yaml docs/secrets.md monkey.json
.venv/lib/site-packages/a/credentials.json"""


@pytest.mark.parametrize(("names", "decision"), [(SENSITIVE, "ask"), (ORDINARY, "allow")], ids=["secret", "ordinary"])
def test_a_file_is_sensitive_by_its_name(workspace, names, decision):
    gate = Gate(workspace, "bypass-permissions")
    assert [name for name in names.split() if gate.check("read_file", {"path": name}).decision != decision] == []
