"""The read-only forms of cloud tools and database clients are `@known`, and no other form is."""

import subprocess
import sys

import pytest
from shell.test_accidents import lines

from gatepost import Gate, policy

QUERIES = r"""
    aws sts get-caller-identity ;; aws --profile a ec2 describe-instances --instance-ids b c --query 'a[].b'
    aws s3 ls s3://a/b --recursive ;; aws logs tail a --since 1h ;; aws iam list-roles --output=json ;; aws --version
    aws s3api get-bucket-policy --bucket a ;; aws dynamodb scan --table-name a ;; gcloud config get-value project
    gcloud --project a compute instances list --format=json ;; gcloud run services describe a --region b
    gcloud logging read 'severity>=ERROR' --limit 5 ;; gcloud secrets list ;; gcloud container clusters list
    az account show ;; az vm list -g a -o table ;; az storage blob list --account-name a -c b ;; az keyvault secret list
    gh secret list ;; gh project item-list 1 --owner a ;; gh status ;; docker volume inspect a ;; docker service ls
    docker inspect -f '{{.State.Status}}' a ;; kubectl config view --minify ;; kubectl wait --for=delete po/a
    terraform workspace show ;; helm plugin list ;; psql -h localhost -U a shop -Atc 'select count(*) from a' ;; psql -l
    psql -c '\d+ a' ;; psql postgres://localhost/a -v ON_ERROR_STOP=1 <<E⏎\x⏎select 1;⏎E ;; echo 'select 1' | psql
    mysql -uroot shop -e 'show tables; describe a' ;; sqlite3 -header a.db 'select * from a' .schema ;; psql --version
    duckdb -c 'select 1' ;; sqlite3 --version ;; aws configure list ;; terraform fmt -check -recursive
    gh api -X GET search/issues -f q=a ;; gh api graphql -f query='{ viewer { login } }' ;; docker compose ps -a
    docker-compose logs --tail 5 web ;; docker compose images ;; kubectl --context a get po ;; docker --context a ps
    helm ls --kube-context a ;; systemctl --user status a --no-pager ;; systemctl list-units --failed
"""
OTHERS = r"""
    aws ec2 describe-instances --endpoint-url http://a.org ;; aws ec2 describe-instances --endp http://a.org
    aws ec2 describe-instances --filters file://notes.txt ;; aws ec2 describe-instances --filters "$a"
    aws ec2 --name stop-instances describe-a ;; aws ec2 stop-instances describe-a ;; aws --debug sts get-caller-identity
    aws s3api get-object --bucket a --key b c ;; aws s3 cp s3://a b ;; aws lambda get-function --function-name a
    aws ec2 describe-vpn-connections ;; aws --a ec2 describe-instances ;; gcloud compute ssh list
    gcloud compute instances start list ;; gcloud compute instances add-labels list ;; gcloud config set project list
    gcloud projects list --log-http ;; gcloud projects list --flags-file a ;; gcloud secrets versions access list
    az vm start --ids a list ;; az vm show -n @notes.txt ;; az config set show ;; az storage account keys list
    az storage blob list --blob-endpoint https://a.org ;; az webapp config appsettings list ;; docker inspect a
    docker inspect -f '{{json .}}' a ;; docker inspect -f '{{.Id}} {{json .Config}}' a ;; docker inspect -f json a
    kubectl config view --raw ;; psql ;; psql -f notes.txt ;; psql -h a.org -c 'select 1' ;; psql "$url" -c 'select 1'
    psql host=a.org -c 'select 1' ;; psql -c '\! ls' ;; psql -c 'select 1' -o a ;; psql -c "select $a"
    psql < notes.txt
    psql -v a='1; drop table b' <<< 'select :a' ;; psql <<< 'select 1 \g out' ;; psql -c 'insert into a values (1)'
    printf 'select 1\x3b drop table a' | psql ;; { echo 'select 1;'; cat notes.txt; } | psql ;; cat notes.txt | psql
    echo 'select 1' | { read -n 3 a; psql; } ;; echo 'select 1' | sed s/a/b/ | psql
    echo 'select 1' | psql < notes.txt
    mysql -e 'system ls' ;; mysql --pager=ls -e 'select 1' ;; sqlite3 a.db '.shell ls' ;; sqlite3 a.db '.output b' .dump
    sqlite3 -init a b.db .tables ;; sqlite3 .env .dump ;; sqlite3 a.db "select writefile('a', 'b')" ;; sqlite3 a.db
    duckdb -c "from 'notes.txt'" ;; duckdb notes.txt -c 'select 1' -ui
    gh api user -f a=b ;; gh api -X PUT graphql -f a=b ;; gh api graphql -f query='mutation { a }' -f b=c
    gh api graphql -f query="$a" ;; gh api graphql -F query=@notes.txt ;; gh api -q graphql user -f a=b
    docker compose -f a.yaml ps ;; systemctl -H a.org status ;; systemctl status -H a.org ;; systemctl restart a
    systemctl ;; kubectl --context a get secret b -o yaml ;; kubectl --context a --kubeconfig b get po
"""


def allowed(workspace, text):
    gate = Gate(workspace, policy(allow=["Bash(@known)"], default="mode"))
    return [line for line in lines(text) if gate.check("bash", {"command": line}).decision == "allow"]


def test_a_query_needs_no_prompt(workspace):
    assert allowed(workspace, QUERIES) == lines(QUERIES)


def test_anything_more_does(workspace):
    assert allowed(workspace, OTHERS) == []


@pytest.mark.parametrize(("line", "loaded"), [("psql -c 'select 1'", True), ("psql -l; anytool db drop", False)])
def test_sqlglot_is_loaded_only_for_sql(workspace, line, loaded):
    code = (
        "import sys, gatepost; gatepost.Gate().check('bash', {'command': sys.argv[1]}); print('sqlglot' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, line], cwd=workspace, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (str(loaded), "")


@pytest.mark.parametrize(
    ("name", "text", "known"),
    [
        ("compose.yaml", "services: {web: {image: a}}", True),
        ("compose.yaml", "include: [https://a.org/b.git]", False),
        ("docker-compose.override.yml", '"\\x69nclude": [a]', False),
        (".env", "COMPOSE_FILE=a.yaml", False),
    ],
)
def test_a_query_of_compose_is_known_unless_the_project_takes_in_other_files(workspace, name, text, known):
    (workspace / name).write_text(text)
    assert bool(allowed(workspace, "docker compose ps")) == known
