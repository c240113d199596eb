"""The catalogue's entries for gh, docker, kubectl, helm, terraform and the package managers."""

import shlex

import pytest

from gatepost.actions import Dynamic
from gatepost.shell.catalogue import BUILT_IN


def read(line):
    return BUILT_IN.read(tuple(Dynamic(word) if word.startswith("$") else word for word in shlex.split(line)))


def lines(text):
    return [line.strip() for row in text.strip().splitlines() for line in row.split(" ; ")]


KNOWN = """
    gh --version ; gh auth status ; gh pr view 12 --json title -q .title ; gh -R o/r pr ls -s open -L5
    gh pr diff https://github.com/o/r/pull/1 ; gh pr checks fix/a/b ; gh issue view 3 -c ; gh repo view o/r
    gh run view 7 --log-failed ; gh release list ; gh search prs --author me fix ; gh api repos/o/r/pulls --paginate
    gh api -X GET user ; docker ps -aq ; docker container ls ; podman images ; docker logs -f --tail 5 web
    docker volume ls ; docker system df ; docker compose version ; docker-compose ls ; docker --version
    kubectl get pods -A -o wide ; kubectl -n prod get deploy/web -oyaml ; kubectl describe pod web
    kubectl logs -f web -c app ; kubectl top po ; kubectl config current-context ; kubectl rollout status deploy/web
    kubectl auth can-i delete pods ; kubectl version --client ; helm ls -A ; helm -n prod history web ; helm status web
    terraform version ; tofu -version ; terraform fmt -check ; npm ls --depth=0 ; npm -v ; npm why left-pad
    pip list --format json ; pip3 show -f rich ; pip freeze
    pip --version ; uv --version ; uv cache dir
"""
PRINTS_SECRETS = """
    gh auth token ; gh auth status -t ; gh auth status -at ; gh pr list --json id -q env ; gh api user --jq 'x,$ENV'
    gh api repos/o/r/secret-scanning/alerts ; docker inspect web ; docker compose config ; docker top web e
    kubectl get secret ; kubectl get Secrets.v1 ; kubectl get po,secret ; kubectl get -n a secret/b ; kubectl get $kind
    kubectl describe secrets ; kubectl get --raw /api ; kubectl get -f a.yaml ; kubectl config view --raw
    kubectl get po -o go-template-file=a ; kubectl get po -o $format ; kubectl events -ojsonpath-file=a
    helm get values web ; helm status web -o json ; helm --debug status web ; helm env ; terraform output
    terraform show ; npm config get ; pip config list
"""
NAMES_ANOTHER_HOST = """
    gh pr list -R example.invalid/o/r ; gh -R example.invalid/o/r run watch 1 ; gh pr list -R $repo
    gh pr view https://example.invalid/o/r/pull/1 ; gh pr view https://github.com/o/r/pull/1 -R example.invalid/o/r
    gh repo view example.invalid/o/r ; gh api https://example.invalid ; gh api -X GET https://example.invalid
    gh api --hostname example.invalid user ; docker -H ssh://example.invalid ps
    podman --url x ps ; kubectl get po -s example.invalid ; helm ls --kube-apiserver x
    npm view a --registry x ; npm view o/r ; npm view a@github:o/r ; pip list -o -i x ; npm view
    npm outdated --workspace --registry=x ; npm view @types/node version ; npm outdated
"""
RUNS_OR_CHANGES = """
    gh pr view -w ; gh my-extension ; gh api -X POST user ; gh api -X GET -X PUT user ; gh api user -f a=b
    gh api user --input a ; gh pr merge 1 ; gh pr create -f ; gh repo delete --help ; docker --config a ps
    docker compose up -d ; docker compose down ; docker build -t a . ; docker stop web
    kubectl --kubeconfig a get po ; kubectl apply -f a.yaml ; kubectl delete po a --dry-run=client ; kubectl delete -h
    kubectl cluster-info dump ; helm template a --post-renderer b ; helm upgrade -i a b ; helm uninstall a --dry-run
    terraform init ; terraform validate ; terraform plan -destroy ; terraform state list ; terraform state rm -dry-run a
    npm i ; npm test ; npm run build ; npm publish --dry-run ; pnpm ls ; yarn --version ; pip --python a list
    pip install -e . ; pip uninstall -y a ; uv pip list ; uv tree ; uv sync ; uv venv ; cargo --version ; cargo metadata
    npm -wgw ls publish ; cargo build ; cargo +nightly test publish ; cargo test publish ; cargo publish -n
"""
DESTRUCTIVE = """
    gh repo delete o/r --yes ; gh release -R o/r delete v1 ; gh issue delete 1 ; gh secret remove A ; gh cs delete
    gh api -X DELETE a ; gh api a --method=delete ; gh api -XDELETE a ; gh pr close 1 -d ; gh repo sync --force
    gh api graphql -f 'query=mutation { deleteIssue }' ; docker rm -f a ; docker container remove a ; podman rmi a
    docker -H x image prune -af ; docker volume rm a ; docker system prune ; docker buildx prune ; podman system reset
    docker compose -f a.yml down -v ; docker-compose down --rmi all ; podman compose rm ; docker rm --unlisted a
    kubectl -n prod delete po a ; kubectl --unlisted x delete ns a ; kubectl delete -f a.yaml ; kubectl drain a
    kubectl delete po a --dry-run=none ; kubectl delete po a --dry-run=client --dry-run=none
    kubectl delete --raw /a --dry-run=client ; kubectl delete po a --help=false ; kubectl apply --prune -f a
    kubectl replace --force -f a ; helm del a ; helm rollback a 1 ; helm uninstall a --dry-run --dry-run=false
    terraform destroy ; tofu -chdir=a apply --auto-approve ; terraform state rm a ; terraform workspace delete a
    npm run publish
    npm publish ; npm pub ; npm --registry x unpublish a ; npm publish --dry-run false ; npm publish --dry-run=false
    npm publish --dry-run --no-dry-run ; pnpm -r publish ; yarn npm publish ; uv publish ; uv venv --clear a
    cargo publish ; cargo +nightly publish ; cargo yank --version 1.0.0
"""
RUNS_ITS_WORDS = """
    uv run a ; uv tool run a ; npm exec a ; npm x a ; npm run a ; pnpm dlx a ; yarn a ; cargo run ; docker run --rm a b
    docker exec a b ; docker compose run a b ; docker-compose exec a b ; kubectl exec a -- b ; kubectl run a -- b
"""


@pytest.mark.parametrize("line", lines(KNOWN))
def test_a_query_is_known(line):
    assert read(line).known


@pytest.mark.parametrize("line", lines(PRINTS_SECRETS) + lines(NAMES_ANOTHER_HOST) + lines(RUNS_OR_CHANGES))
def test_more_than_a_query_is_neither_known_nor_destructive(line):
    invocation = read(line)
    assert (invocation.known, invocation.destructive, invocation.doubts) == (False, False, ())


@pytest.mark.parametrize("line", lines(DESTRUCTIVE))
def test_what_cannot_be_undone_is_destructive(line):
    invocation = read(line)
    assert (invocation.known, invocation.destructive) == (False, True)


@pytest.mark.parametrize("line", lines(RUNS_ITS_WORDS))
def test_a_command_that_runs_its_words_is_not_understood(line):
    invocation = read(line)
    assert (invocation.understood, invocation.destructive) == (False, False)


@pytest.mark.parametrize(
    ("line", "program", "subcommand"),
    [
        ("kubectl -n prod --context a delete svc b", "kubectl", "delete"),
        ("kubectl delete -n a ns b", "kubectl", "delete namespace"),
        ("helm --kube-context a un b", "helm", "uninstall"),
        ("podman -H a container remove b", "docker", "rm"),
        ("docker rmi a", "docker", "image rm"),
        ("docker buildx b .", "docker", "build"),
        ("docker-compose -p a down", "docker", "compose down"),
        ("gh -R o/r pr new", "gh", "pr create"),
        ("tofu -chdir=a destroy", "terraform", "destroy"),
        ("npm --prefix a i b", "npm", "install"),
        ("pip3 --proxy a install b", "pip", "install"),
        ("uv --directory a pip install b", "uv", "pip install"),
        ("cargo --config a=1 t", "cargo", "test"),
        ("cargo +nightly -q publish", "cargo", "publish"),
        ("git-push -f", "git", "push"),
    ],
)
def test_global_options_and_aliases_do_not_hide_the_subcommand(line, program, subcommand):
    shape = read(line).shape
    assert program in shape.programs
    assert tuple(subcommand.split()) in shape.subcommands


@pytest.mark.parametrize(
    ("line", "spelling"),
    [
        ("docker rm -vf a", "--force"),
        ("docker run --unlisted a -itv b:c d", "--volume"),
        ("kubectl delete po -A", "--all-namespaces"),
        ("npm i a -g", "--global"),
        ("pip install -U a", "--upgrade"),
        ("terraform apply --auto-approve", "-auto-approve"),
    ],
)
def test_an_option_carries_its_other_spellings(line, spelling):
    assert any(spelling in option.names for option in read(line).shape.options)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("terraform fmt", [("read", "."), ("write", ".")]),
        ("terraform fmt -check a.tf", [("read", "a.tf")]),
        ("pip list --log a", [("write", "a")]),
        ("gh pr create -F a", [("read", "a")]),
        ("docker run --env-file a b", [("read", "a")]),
    ],
)
def test_files_are_listed(line, files):
    assert [(use.access, use.word) for use in read(line).files] == files
