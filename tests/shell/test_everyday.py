"""Everyday commands that need no prompt, each beside the near misses that still do. The cases are model-labelled."""

import json

import pytest
import support

from gatepost import Gate, policy

FILES = "src/app.py src/main.go src/lib.rs src/a.ts docs/a.md notes.txt vault.ini"


def write(folder, name, text="text\n"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


@pytest.fixture
def repo(top, monkeypatch):
    repo = top / "shop"
    for name in FILES.split():
        write(repo, name)
    write(repo, ".gitignore", ".env\n")
    write(repo, ".env")
    support.git(repo, "init")
    support.git(repo, "add", ".")
    support.git(repo, "commit", "-m", "one")
    (top / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(top / "tmp"))
    return repo


def wrong(repo, expected, text, mode="accept-edits", allow=(), roots=()):
    """The commands in `text` that do not get the expected decision under `Bash(@known)`."""
    gate = Gate(repo, policy(allow=["Bash(@known)", *allow], deny="Read(./vault.ini)"), mode=mode, roots=roots)
    commands = [command.strip() for row in text.strip().splitlines() for command in row.split(" ;; ")]
    verdicts = {command: gate.check("bash", {"command": command}) for command in commands}
    assert not any(verdict.deciding.fault for verdict in verdicts.values())
    return {command: verdict.reason for command, verdict in verdicts.items() if verdict.decision not in expected}


def quiet(repo, text, **options):
    assert wrong(repo, ("allow",), text, **options) == {}


def held(repo, text, **options):
    assert wrong(repo, ("ask", "deny"), text, **options) == {}


ONLY_ADDS = """
    git add src ;; git add -A && git commit -qm 'Add it' ;; git commit -am x ;; git commit --no-edit ;; git stash
    git stash push -u -m x ;; git switch -c topic ;; git checkout -b topic && git add . ;; git branch topic main
    git tag v1 ;; git tag -a v1 -m x ;; git mv notes.txt docs/ && git commit -m x ;; git -C src commit -F ../notes.txt
"""


def test_local_git_that_only_adds_is_an_edit(repo):
    quiet(repo, ONLY_ADDS)
    assert wrong(repo, ("ask",), ONLY_ADDS, mode="default") == wrong(repo, ("deny",), ONLY_ADDS, mode="plan") == {}
    quiet(repo, "git branch ;; git branch --list 'a*' ;; git tag -n v1 ;; git stash list", mode="plan")
    held(
        repo,
        """
        git commit ;; git commit --amend -m x ;; git commit -S -m x ;; git commit -em x
        git commit --fixup=reword:HEAD
        git add -f .env ;; git add -p ;; git add "$f" ;; git stash -a ;; git stash pop ;; git stash drop ;; git stash x
        git switch main ;; git switch -C topic ;; git switch -c topic main ;; git checkout -b a --orphan b
        git tag -a v1
        git branch -f main ;; git branch -d a ;; git branch -m a ;; git tag -d v1 ;; git tag -f v1 ;; git branch "$b"
        git -c core.hooksPath=src commit -m x ;; GIT_DIR=x git commit -m x ;; git -C .. commit -m x ;; ./git add src
        git mv -f notes.txt docs/a.md
        """,
    )


@pytest.mark.parametrize(
    ("setting", "hook", "command"),
    [
        ("", ".git/hooks/pre-commit", "git commit -m x"),
        ("", ".git/hooks/commit-msg", "git commit --no-verify -m x"),
        ("", ".git/hooks/post-index-change", "git add src"),
        ("", ".git/hooks/post-checkout", "git switch -c a"),
        ("", ".git/hooks/reference-transaction", "git stash ;; git branch a ;; git tag a"),
        ("[core]\nhooksPath = .husky/_", ".husky/_/post-commit", "cd src && git commit -m x"),
        ('[Core] HooksPath = "~/my hooks"', "../home/my hooks/pre-commit", "git commit -m x"),
        ("[commit]\ngpgSign", "", "git commit -m x"),
        ("[tag]\ngpgSign = true", "", "git tag -m x a"),
        ('[filter "crypt"]\nclean = ./crypt', "", "git add src"),
        ("[core]\nfsmonitor = ./watch", "", "git add src"),
        ('[hook "lint"]\ncommand = make', "", "git commit -m x"),
        ('[trailer "by"]\ncmd = ./who', "", "git commit -m x --trailer by"),
    ],
)
@pytest.mark.parametrize("place", [".git/config", "../home/.gitconfig"])
def test_git_is_not_known_where_it_would_run_something(repo, setting, hook, command, place):
    quiet(repo, command)
    write(repo, place, setting)
    if hook:
        write(repo, hook).chmod(0o755)
    held(repo, command)


def test_hooks_that_would_not_run_do_not_count(repo):
    write(repo, ".git/hooks/pre-push").chmod(0o755)
    write(repo, ".git/hooks/pre-commit")
    write(repo, "../home/.gitconfig", '[filter "lfs"]\nclean = git-lfs clean -- %f\n[commit]\ngpgsign = false\n')
    quiet(repo, "git add src && git commit -m x")
    held(repo, "chmod +x .git/hooks/pre-commit; git commit -m x", allow=["Edit(.git/hooks/pre-commit)"])


def test_a_worktree_runs_the_hooks_of_its_repository(repo):
    support.git(repo, "worktree", "add", "../topic")
    quiet(repo.parent / "topic", "git add src && git commit -m x")
    write(repo, ".git/hooks/pre-commit").chmod(0o755)
    held(repo.parent / "topic", "git commit -m x")


def test_a_folder_that_only_looks_like_a_repository_hides_nothing(repo):
    from_top = 'cd src && cat "$(git rev-parse --show-toplevel)/{}"'.format
    quiet(repo, from_top("notes.txt"))
    held(repo, f"{from_top('vault.ini')} ;; echo > .git/HEAD; {from_top('etc/passwd')}")
    write(repo, ".git/hooks/pre-commit").chmod(0o755)
    write(repo, "src/.git/x")
    held(repo, f"git -C src commit -m x ;; {from_top('vault.ini')}")


def test_a_stash_does_not_change_the_policy_unasked(repo):
    file = write(repo, ".gatepost/policy.toml", "")
    quiet(repo, "git stash")
    held(repo, "git stash -u ;; git add . && git stash")
    support.git(repo, "add", ".")
    held(repo, "git stash")
    support.git(repo, "commit", "-m", "two")
    quiet(repo, "git stash -u")
    file.write_text('deny = ["Bash(make *)"]')
    held(repo, "git stash")


QUERIES = {
    "npm view react version ;; npm outdated ;; npm audit --json ;; npm whoami ;; npm config get registry": {
        ".npmrc": "registry=https://example.org/${TOKEN}"
    },
    "pnpm -v ;; pnpm ls -r --depth 0 ;; pnpm --filter web why react ;; pnpm outdated": {
        ".pnpmfile.cjs": "",
        ".npmrc": "\ufeffsave-exact=true\r\npnpmfile=x.js",
        "../pnpm-workspace.yaml": "packages:\n  - a\npnpmfile: x.js",
        "pnpm-workspace.yaml": "# a\n  pnpmfile: x.js",
        "package.json": '{"package\\u004danager": "pnpm@https://example.org/a.tgz"}',
    },
    "yarn --version ;; yarn why react ;; yarn list --depth=0 ;; yarn workspaces list": {
        ".yarnrc.yml": "yarnPath: x.js",
        ".yarnrc": 'yarn-path "x.js"',
        "package.json": '{"scripts": {"list": "make"}}',
    },
    "bun pm ls ;; bun why react": {"bunfig.toml": 'preload = ["./x.ts"]'},
    "uv pip list ;; uv pip show a ;; uv tree --frozen ;; uv python list": {
        ".venv/bin/python": "",
        ".python-version": "./python",
        "pyproject.toml": '[tool.uv.pip]\npython = "x"',
    },
    "cargo -V ;; cargo tree -d ;; cargo metadata --no-deps ;; rustc --version ;; cargo fmt --check": {
        "rust-toolchain.toml": '[toolchain]\npath = "x"',
        "../rust-toolchain": "/x",
        ".cargo/config.toml": 'build.rustc-wrapper = "x"',
    },
    "cargo fmt --all -- --check ;; rustfmt --check src/lib.rs": {"src/b.rs": '#[path = "../.env"] mod a;'},
    "go version ;; go env GOPATH ;; go list -m all ;; go doc fmt.Println ;; go mod graph": {
        "go.mod": "module a\ntoolchain go1.99.0-x",
        "go.work": "use ../other",
        ".hg/hgrc": "",
    },
    "ruff check ;; ruff format --check src ;; ruff format --diff src/app.py": {
        "pyproject.toml": "[tool.ruff]\nfix = true",
        "src/ruff.toml": 'extend-include = ["*.ini"]',
        "ruff.toml": "not toml",
    },
    "black --check . ;; black --diff -l 100 src": {"signal.py": "", "pyproject.toml": "tool.black.include = '.'"},
    "isort --check-only src": {"setup.cfg": "[isort]\nsupported_extensions = ini"},
    "prettier --check . ;; prettier -l 'src/**/*.{ts,tsx}' ;; prettier -c src/a.ts": {
        "src/prettier.config.mjs": "",
        ".prettierrc.js": "",
        ".PrettierRC.CJS": "",
        ".prettierrc": '{"plugins": ["./x.js"]}',
        "package.json": '{"prettier": "shared-config"}',
    },
    "mise exec -- git status ;; mise x node@22 -- ls src": {
        "mise.toml": '[env]\n_.path = "bin"',
        ".mise.toml": '[tools]\nnode = "path:./x"',
        "mise.local.toml": "",
        ".config/mise/config.toml": "",
    },
    "pyenv exec pip list ;; asdf exec ls": {".python-version": "../../x", ".tool-versions": "nodejs path:x"},
}
PLAIN_PROJECT = {
    ".npmrc": "# Ours\r\nsave-exact=true\r\nauto-install-peers = true\r\n",
    "package.json": json.dumps({"scripts": {"test": "vitest"}, "prettier": {"semi": False}}),
    "pnpm-workspace.yaml": "packages:\n  - 'apps/*'\n",
    ".yarnrc.yml": "nodeLinker: node-modules\n",
    "pyproject.toml": '[tool.ruff]\nline-length = 100\n[tool.hatch.build]\ninclude = ["src"]\n',
    "rust-toolchain.toml": '[toolchain]\nchannel = "1.80"\n',
    "Cargo.toml": '[package]\nname = "a"\n[dependencies]\nb = { path = "crates/b" }\n',
    "go.mod": "module example.org/a\n\ngo 1.22\n\ntoolchain go1.22.3\n",
    ".prettierrc": "semi: false\n",
    "mise.toml": '[tools]\nnode = "22"\n[tasks.test]\nrun = "make"\n',
    "../home/.npmrc": "registry=https://example.org",
}


def test_queries_are_known_in_a_plain_project(repo):
    for name, text in PLAIN_PROJECT.items():
        write(repo, name, text)
    quiet(repo, "\n".join(QUERIES))


@pytest.mark.parametrize(
    ("commands", "name", "text"), [(commands, *file) for commands, files in QUERIES.items() for file in files.items()]
)
def test_a_query_is_not_known_where_the_project_adds_to_it(repo, commands, name, text):
    held(repo, "\n".join(f"echo > {name}; {command}" for command in commands.split(" ;; ")))
    write(repo, name, text)
    held(repo, commands)


def test_only_the_forms_that_report_are_known(repo):
    quiet(
        repo,
        """
        brew list --versions ;; brew info jq ;; brew --prefix ;; brew services list ;; pip cache dir ;; uv tool list
        journalctl -u nginx --since today -n 50 --no-pager ;; journalctl -xeb -1 ;; bun --version ;; npm pkg get version
        gofmt -l . ;; gofmt -d -s src/main.go ;; shfmt -d src ;; clang-format --dry-run -Werror src/a.c
        cargo tree --locked
        """,
        mode="plan",
    )
    held(repo, "cargo tree", mode="default")
    held(
        repo,
        """
        brew install jq ;; brew info ./x.rb ;; brew info a/b/c ;; brew services stop a ;; journalctl --vacuum-time=1d
        journalctl --rotate ;; journalctl --file .env ;; npm audit fix ;; npm view ;; npm view ./a ;; npm pkg set a=b
        pnpm ;; pnpm test ;; pnpm -C src ls ;; pnpm ls -F '[--output=a]' ;; yarn ;; yarn -v test ;; bun ;; bun -v a.ts
        uv tree ;; uv pip list -p ./python ;; uv version 2 ;; cargo check ;; cargo +x -V ;; cargo --config a=b tree
        cargo fmt ;; cargo fmt --check -- --emit=files ;; go env -w A=b ;; go list -export
        go list -m example.org/a@v1
        go vet ;; go doc ../other ;; gofmt -w . ;; gofmt vault.ini ;; ruff check --fix ;; ruff format
        ruff check @args
        ruff check --select @args ;; ruff check .env ;; black . ;; black --check "$f" ;; prettier --check --write .
        prettier --check --plugin a . ;; prettier -c '{..,src}/*.js' ;; npx prettier --check . ;; clang-format -n a.c -i
        git stash && cargo -V ;; npm config get _authToken ;; npm config get registry _auth ;; npm config get
        """,
    )


def test_wrappers_need_no_rule_and_hide_nothing(repo):
    quiet(repo, "rtk git status ;; rtk read notes.txt ;; rtk grep -n a src ;; rtk proxy cat notes.txt ;; rtk ls -la")
    quiet(repo, "rtk cargo test ;; mise exec -- cargo test -q", allow=["Bash(cargo test *)"])
    quiet(repo, "rtk cargo test ;; mise exec -- make", allow=["Bash(rtk *)", "Bash(mise exec *)"])
    held(
        repo,
        """
        rtk read vault.ini ;; rtk grep KEY ;; rtk grep -l 80 KEY ;; rtk git push ;; rtk env ;; rtk test ls ;; rtk npm ls
        rtk ;; rtk "$x" ;; mise exec -- make ;; mise exec -- cat .env ;; mise exec npm:a -- ls ;; mise exec -c ls
        mise run a
        """,
    )


def test_xargs_is_judged_on_the_files_that_are_listed(repo):
    quiet(
        repo,
        """
        find . -name '*.py' | xargs grep -n a ;; find src -type f -print0 2>/dev/null | xargs -0 -n1 wc -l
        find . -name '*.md' -o -name '*.ts' | sort | head -3 | xargs cat ;; find src -name '*.py' | xargs -I{} head {}
        grep -rl a src | grep -v test | xargs sed -i s/a/b/ ;; rg -l a src | xargs wc
        git ls-files '*.py' | xargs wc -l
        git ls-files -z src | xargs -0 grep a ;; find src -type f | xargs -r grep -r a
        """,
    )
    held(
        repo,
        """
        find . -type f | xargs cat ;; find . -name '*.ini' -o -name '*.py' | xargs cat ;; git ls-files | xargs cat
        find src -name none | xargs grep -r a ;; find src -name none | xargs rg a
        find src -printf '.env\\n' | xargs cat
        find src | sed s/src/./ | xargs cat ;; find src 2>&1 | xargs cat ;; find src | xargs -d/ cat
        find src | xargs rm
        find src | xargs -a notes.txt cat ;; find src | xargs cat < notes.txt ;; find src | head -c 3 | xargs cat
        find src | grep -o .env - notes.txt | xargs cat ;; grep -rh a src | xargs cat
        find src | xargs -I{} cat {}/../.env
        touch 'src/a .env'; find src | xargs cat ;; { find src; echo .env; } | xargs cat
        find src | xargs env -C docs cat
        find src $(echo .env) | xargs cat ;; find src | xargs sh -c 'cat "$@"' x
        """,
    )


@pytest.mark.parametrize("name", ["src/a vault.ini", "src/a\nvault.ini", "src/a vault.ini /b", "src/'a'"])
def test_a_name_that_xargs_would_cut_makes_its_input_unknown(repo, name):
    write(repo, name)
    support.git(repo, "add", "src")
    held(repo, "find src | xargs cat ;; grep -rl a src | xargs cat ;; git ls-files src | xargs cat")
    quiet(repo, "find src -print0 | xargs -0 cat")
    (repo / name).unlink()
    held(repo, "git ls-files src | xargs cat" + " ;; find src | xargs cat" * name.endswith("/b"))


def test_the_name_of_a_commit_is_no_option_and_no_file(repo):
    quiet(
        repo,
        """
        git diff $(git merge-base HEAD main) -- . ;; git log "$(git merge-base @ main)"..HEAD
        git show $(git rev-parse HEAD~)
        b=$(git merge-base @ main 2>/dev/null); [ -n $b ] && git diff --stat $b...HEAD && git show "${b}:notes.txt"
        git rev-list --count $(git rev-list --max-parents=0 HEAD)..$(git rev-parse --short main)
        """,
        mode="plan",
    )
    held(
        repo,
        """
        git show $(git merge-base a b):vault.ini ;; git log $(git merge-base a b)--output=x ;; cat $(git merge-base a b)
        git log -S $(git merge-base a b) --grep --output=x ;; git blame $(git rev-parse vault.ini)
        git diff $(git log -1)
        git diff $(git merge-base a b 2>&1) ;; git diff $(git merge-base a b; echo -x)
        git diff $(git merge-base a b) . src
        git blame $(git merge-base a b)../../vault.ini ;; git diff $(git branch --show-current)
        git diff $(git merge-base a b)*
        mkdir abc123; git diff $(git rev-parse --short HEAD) .
        git cat-file -p $(git rev-parse --verify HEAD:vault.ini)
        """,
    )


def test_mktemp_gives_a_path_that_later_commands_may_use(repo, top):
    scratch = {"roots": [top / "tmp"], "allow": ["Delete(@disposable)"]}
    quiet(repo, 't=$(mktemp -p docs) && sort notes.txt > "$t" && mv "$t" notes.txt ;; mktemp -d')
    quiet(
        repo, 'd=$(mktemp -d); cp -r src "$d/"; cat $d/src/app.py; rm -rf "$d" ;; cd "$(mktemp -dt a.XXXX)"', **scratch
    )
    held(repo, 't=$(mktemp); echo a > "$t" ;; mktemp ../aXXX')
    held(
        repo,
        """
        d=$(mktemp -d none/XXX); echo a > "$d/a" ;; d=$(mktemp -dt a); rm -rf "$d"/* ;; d=$(mktemp -du); rm -rf "$d"/*
        d=$(TMPDIR=/none mktemp -d); rm -r "$d"/* ;; t=$(mktemp); grep ${t##*X} .env
        d=$(mktemp -d -p .); cat "$d/../.env"
        d=$(mktemp -d); mv notes.txt "$d"; rm -r "$d"
        """,
        **scratch,
    )


def test_a_test_of_the_users_own_variable_needs_no_quotes(repo):
    quiet(repo, "[ -z $X ] ;; test -n ${CI} && echo a ;; if [ $A = b ]; then ls; fi ;; [ -d ${OUT:-} ]")
    held(
        repo,
        """
        X=$(cat notes.txt); [ -z $X ] ;; read X; [ -z $X ] ;; [ -z $(cat notes.txt) ] ;; [ -z $_ ] ;; [ -z ${X:-$(ls)} ]
        [ -z $BASH_EXECUTION_STRING ] ;; bash -c '[ -z $OLDPWD ]' ;; [ -v $X ] ;; [ -z $X* ]
        """,
    )


def test_a_rule_need_not_spell_a_variable_with_a_harmless_value(repo):
    tests = {"allow": ["Bash(npm test)"]}
    quiet(repo, "NODE_ENV=test npm test ;; export RAILS_ENV=development DEBUG='app:*'; npm test", **tests)
    quiet(repo, "NODE_OPTIONS=--max-old-space-size=4096 npm test", **tests)
    held(repo, 'NODE_ENV=production npm test ;; NODE_ENV="$e" npm test ;; NODE_OPTIONS=--require=./a npm test', **tests)


def test_prose_that_names_a_file_does_not_use_it(repo):
    bypass = {"mode": "bypass-permissions"}
    quiet(
        repo,
        """
        gh pr create -t 'Drop .env' -b 'See vault.ini for more' ;; glab mr create --description='No more .env'
        jj commit -m '.env is gone' ;; gh api repos/a/b/issues -f body='Read .env first'
        gh pr create --body-file - <<< 'Copy .env by hand'
        """,
        **bypass,
    )
    held(
        repo,
        """
        tool --body .env ;; tool --body '@a b/.env' ;; tool -c 'cat .env' ;; tool -b 'cat .env'
        tool --title 'a b' .env
        gh pr create --body "see $(cat .env)" ;; gh pr create -F .env ;; tool <<< 'cat .env'
        """,
        **bypass,
    )


def test_a_tracked_npmrc_may_be_read_while_it_is_as_git_has_it(repo):
    reads = "cat web/.npmrc ;; grep -r a web"
    file = write(repo, "web/.npmrc", "save-exact=true\n")
    held(repo, f"{reads} ;; git add web")
    support.git(repo, "add", "web")
    quiet(repo, reads)
    held(repo, "echo a >> web/.npmrc ;; rm web/.npmrc", allow=["Delete(@disposable)"])
    file.write_text("_authToken=abc\n")
    held(repo, reads)


@pytest.mark.parametrize("variable", ["GIT_DIR", "GIT_WORK_TREE"])
def test_git_that_the_environment_points_elsewhere_is_not_known(repo, monkeypatch, variable):
    monkeypatch.setenv(variable, str(repo.parent))
    held(repo, "git commit -m x")


def test_the_top_of_a_work_tree_that_the_environment_moves_is_not_known(repo, monkeypatch):
    line = 'cat "$(git rev-parse --show-toplevel)/notes.txt"'
    quiet(repo, line)
    monkeypatch.setenv("GIT_WORK_TREE", str(repo.parent))
    held(repo, line)


def test_a_wrapper_or_a_revision_that_is_only_nearly_known_is_not(repo):
    held(repo, '/opt/nice ls ;; git log "$(git rev-parse HEAD)$x"')


def test_a_variable_can_make_a_search_reach_hidden_files(repo):
    quiet(repo, "A=1 rg a docs", allow=["Bash(A=1 rg *)"])
    write(repo, "docs/.env")
    quiet(repo, "rg a docs")
    held(repo, "A=1 rg a docs", allow=["Bash(A=1 rg *)"])


def test_a_package_that_hides_one_of_pythons_keeps_black_from_being_known(repo):
    quiet(repo, "black --check src")
    write(repo, "json/__init__.py")
    held(repo, "black --check src")
