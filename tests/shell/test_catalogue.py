"""What the catalogue says of each command. In a line here, `$x` is one unknown word and `$xs` any number of them."""

import os
import shlex

import pytest

from gatepost.actions import Dynamic, Option, Shape, Tree
from gatepost.shell.catalogue import BUILT_IN
from gatepost.shell.catalogue.invocation import FileUse, Found, InnerCommand, Script, Transfer


def read(line):
    words = shlex.split(line)
    return BUILT_IN.read(tuple(Dynamic(w, w.partition("$")[0], "$xs" in w) if "$x" in w else w for w in words))


def grade(call):
    if call.doubts:
        return "doubt"
    grades = ("destructive", "wrapper", "known", "understood")
    return next((name for name in grades if getattr(call, name)), "opaque")


def files(call):
    """`r`, `w` or `d`, then `?` if it counts only where it exists, `*` if it recurses, `^` if from the repository."""
    return " ".join(
        f"{use.access[0]}{'?' * use.if_exists}{'*' * bool(use.tree)}{'^' * use.from_repository_root}:{use.word}"
        for use in call.files
    )


COMMANDS = [
    # Options
    ("cat -ns a - b", "known", "r:a r:b"),
    ("cat -- -n", "known", "r:-n"),
    ("cat --squeeze a", "known", "r:a"),
    ("cat --numb a", "opaque", "r:a"),
    ("cat --number=3 a", "opaque", "r:a"),
    ("head -20 a", "known", "r:a"),
    ("head -n", "opaque", ""),
    ("head a -n b", "known", "r:a r?:b"),
    ("sort -ro out a", "known", "w:out r:a"),
    ("sort a --out=b", "known", "w:b r:a"),
    ("sort --files0-from=l", "understood", "r:l r:the files listed in l"),
    ("md5sum -c sums", "understood", "r:sums r:the files listed in sums"),
    ("uniq a b", "known", "r:a w:b"),
    ("uniq a b c", "opaque", "r:a w:b"),
    ("xxd a -p", "known", "r:a w:-p"),
    ("xxd -ul 5 a", "opaque", "r:5 w:a"),
    ("tree -Io pattern out", "known", "w:out"),
    ("tree src -L 2", "known", ""),
    ("rm --weird a", "opaque", "d:a"),
    ("rm -rf a", "known", "d*:a"),
    ("strings @a", "opaque", "r:@a"),
    # Words that are not known in advance
    ("echo $xs --anything", "known", ""),
    ("ls $xs", "known", ""),
    ("ls --weird", "opaque", ""),
    ("sort $x", "opaque", "r:$x"),
    ("cat src/$x", "understood", "r:src/$x"),
    ("grep -e $x a", "known", "r:a"),
    ("grep -e $xs a", "opaque", "r:a"),
    ("grep --regexp=$x a", "known", "r:a"),
    ("grep -e$x a", "opaque", "r:a"),
    ("grep -- $x a", "known", "r:a"),
    ("grep -- $xs a", "understood", "r:$xs r:a"),
    ("grep --context x a", "opaque", "r:a"),
    ("uniq -- $xs", "understood", "r:$xs w:$xs"),
    # Names and metadata are not content
    ("stat -c %s .env", "known", ""),
    ("du -sh .", "known", ""),
    ("find . -name .env -newer a", "known", ""),
    ("rg --files src", "known", ""),
    ("rg --engine --pre=make a b", "doubt", "r*:b"),
    ("date +%F", "known", ""),
    ("date 01010000", "understood", ""),
    ("env", "understood", ""),
    ("printenv", "understood", ""),
    ("printenv HOME", "known", ""),
    ("ps aux", "known", ""),
    ("ps -ef", "known", ""),
    ("ps axe", "understood", ""),
    ("ps -auxe", "understood", ""),
    ("kill -9 1", "understood", ""),
    # Changing files
    ("chmod +x a", "known", "w:a"),
    ("chmod -x a", "known", "w:a"),
    ("chmod -R 777 a", "destructive", "w*:a"),
    ("dd if=a of=b bs=1", "known", "r:a w:b"),
    ("dd if=a of=/dev/sda", "destructive", "r:a w:/dev/sda"),
    ("shred -u a", "destructive", "d:a"),
    ("mkfs.ext4 /dev/sda", "destructive", "w:/dev/sda"),
    ("install -d a b", "known", "w:a w:b"),
    ("cp -b a b", "understood", "w:a backup of b"),
    ("split a part", "understood", "r:a w*:."),
    ("find a b -delete", "known", "d*:a d*:b"),
    ("find -fprintf out %p", "known", "w:out"),
    ("find $x -name a", "doubt", ""),
    ("find . -name $x", "known", ""),
    ("find . -name $xs", "doubt", ""),
    ("find . -exec echo $x -delete -name ';'", "doubt", ""),
    ("find . -weird -exec ls ';'", "doubt", ""),
    # Scripts
    ("sed -n 1,5p a", "known", "r:a"),
    ("sed -i s/a/b/ f", "known", "r:f w:f"),
    ("sed -i.bak s/a/b/ f", "known", "r:f w:f w:f.bak"),
    ("sed -i '' s/a/b/ f", "known", "r?:s/a/b/ w?:s/a/b/ r:f w:f"),
    ("sed -i .bak p f", "known", "r?:p w?:p r:f w:f w:f.bak"),
    ("sed -i -e p .a ./b", "known", "r:.a w:.a r:./b w:./b"),
    ("sed -i p 'w /etc/a' f", "known", "w:/etc/a r:w /etc/a w:w /etc/a r:f w:f"),
    ("sed -e p -e 'w out' f", "known", "w:out r:f"),
    ("sed -f script f", "doubt", "r:script r:f"),
    ("sed s/a/$x/ f", "doubt", "r:f"),
    ("sed -l p p f", "doubt", "r:p r:f"),
    ("awk -F: '{print}' n=1 f", "known", "r:f"),
    ("awk '{print > \"out\"}' f", "known", "w:out r:f"),
    ("gawk -i inplace 1 f", "doubt", "r:f"),
    ("awk 1 /inet/tcp/0/example.org/80", "doubt", ""),
    ("awk -v n=$xs 1", "doubt", ""),
    ("jq -r --arg a b --slurpfile c d .x f", "known", "r:d r:f"),
    ("jq -n env", "opaque", ""),
    ("jq -f filter f", "understood", "r:filter r:f"),
    # Archives
    ("tar tf a.tar", "known", "r:a.tar"),
    ("tar czf a.tgz src -C lib .", "known", "w:a.tgz r*:src r*:lib/."),
    ("tar xfC a.tar out", "understood", "r:a.tar w*:out"),
    ("tar -xPf a.tar", "understood", "r:a.tar w*:. w:the paths in the archive"),
    ("tar -cf a.tar --remove-files b", "known", "w:a.tar r*:b d*:b"),
    ("tar tf host:a.tar", "doubt", "r:host:a.tar"),
    ("tar cf a.tar --checkpoint-action=exec=id b", "doubt", "w:a.tar r*:b"),
    ("gzip a", "known", "r:a w:a.gz d:a"),
    ("gunzip -k a.tgz", "known", "r:a.tgz r?:a.tgz.gz w:a.tar"),
    ("zcat a.gz", "known", "r:a.gz"),
    ("zstd -o1 b a", "known", "w:b r:a"),
    ("zstd -or b a", "opaque", "w:b r*:a"),
    ("zstd -o$x a", "opaque", "r:a w:the output for a"),
    ("zstdcat -o b a.zst", "known", "w:b d:b r:a.zst"),
    ("zstd a", "known", "r:a w:a.zst"),
    ("zip -r a src", "understood", "w:a.zip r*:src"),
    ("unzip -l a.zip", "known", "r:a.zip"),
    ("unzip a.zip -l b", "understood", "r:a.zip w*:."),
    ("unzip a.zip -d out", "understood", "r:a.zip w*:out"),
    # The network
    ("curl -fsS https://example.org/a", "known", ""),
    ("curl -L https://example.org/a", "understood", ""),
    ("curl -X DELETE https://example.org/a", "destructive", ""),
    ("curl -O https://example.org/a.txt?b", "known", "w:a.txt"),
    ("curl --output-dir d -o a example.org", "known", "w:d/a"),
    ("curl -d @a -F b=@c -T e --data-urlencode f@g -H @h example.org", "understood", "r:a r:c r:e r:g r:h"),
    ("curl -d a=@b -b c=d -H 'e: f' example.org", "understood", ""),
    ("curl file:///etc/%70asswd", "understood", "r:/etc/passwd"),
    ("curl -w %output{a} example.org", "understood", "w:the files in %output{a}"),
    ("wget -qO- example.org", "understood", ""),
    ("wget -P d example.org/a.txt --post-file b", "understood", "r:b w:d/a.txt"),
    # git
    ("git status -sb", "known", ""),
    ("git log --oneline -5 main -- a", "known", "r?:main r:a"),
    ("git log -L1,5:a", "known", "r:a"),
    ("git log -in --output=a", "opaque", ""),
    ("git diff --output=a", "known", "w:a"),
    ("git diff --ext-diff", "doubt", ""),
    ("git stash show -S 0 --diff-filter --output=a", "opaque", ""),
    ("git diff --no-index a b", "known", "r*:a r*:b"),
    ("git diff a ../b", "known", "r?:a r?:../b r?*:a r?:a/b r?*:../b r?:../b/a"),
    ("git show HEAD:a", "known", "r?:HEAD:a r^:a"),
    ("git show :2:./a", "known", "r?::2:./a r:./a"),
    ("git show main@{10:30}:a", "known", "r?:main@{10:30}:a r^:a"),
    ("git diff A:a..B:b", "known", "r?:A:a..B:b r^:a r^:b"),
    ("git show HEAD:$x", "understood", "r:HEAD:$x"),
    ("git grep a", "known", "r*:."),
    ("git grep a -- src", "known", "r*:src"),
    ("git grep a -- :/", "known", "r*^:."),
    ("git grep a -- :!src", "known", "r*:."),
    ("git grep -O a", "doubt", "r*:."),
    ("git -c color.ui=never log", "known", ""),
    ("git -c core.pager=less log", "doubt", ""),
    ("git -c alias.a=!id a", "doubt", ""),
    ("git --git-dir=a log", "understood", ""),
    ("git weird", "opaque", ""),
    ("git $x", "destructive", ""),
    ("git branch -avv", "known", ""),
    ("git branch --merged main", "known", ""),
    ("git branch -v a", "understood", ""),
    ("git branch -d a", "understood", ""),
    ("git branch -D a", "destructive", ""),
    ("git tag -l v*", "known", ""),
    ("git tag v1", "understood", ""),
    ("git remote -v", "known", ""),
    ("git stash", "understood", ""),
    ("git stash list", "known", ""),
    ("git stash -p list", "understood", ""),
    ("git stash drop", "destructive", ""),
    ("git reflog -5", "known", ""),
    ("git reflog expire --all", "destructive", ""),
    ("git config --get core.pager", "known", ""),
    ("git config core.pager", "known", ""),
    ("git config core.pager --get", "understood", "w^:.git/config"),
    ("git config set core.pager less", "understood", "w^:.git/config"),
    ("git config user.name A", "understood", ""),
    ("git config -f a user.name A", "understood", "w:a"),
    ("git add -A a", "understood", "r*:a w^:.git/index"),
    ("git rm -r a", "understood", "d*:a"),
    ("git rm --cached a", "understood", ""),
    ("git commit -am text", "understood", ""),
    ("git checkout main", "understood", "d?*:main w?*:main"),
    ("git checkout -b a main", "understood", ""),
    ("git checkout .", "destructive", "w*:."),
    ("git checkout main a", "destructive", "d?*:main w?*:main w*:a"),
    ("git checkout -- a", "destructive", "w*:a"),
    ("git restore a", "destructive", "w*:a"),
    ("git restore --staged a", "understood", ""),
    ("git restore -SW a", "destructive", "w*:a"),
    ("git reset HEAD~", "understood", ""),
    ("git reset --har", "destructive", ""),
    ("git clean -fd", "destructive", "d*:."),
    ("git clean -nd", "known", ""),
    ("git clean -fn --no-dry-run", "destructive", "d*:."),
    ("git push -u origin main", "understood", ""),
    ("git push origin main -f", "destructive", ""),
    ("git push origin +$x", "destructive", ""),
    ("git push origin :main", "destructive", ""),
    ("git --weird value push --force", "destructive", ""),
    ("git fetch --upload-pack=id a", "doubt", ""),
    ("git clone ext::id a", "doubt", "w:a"),
    ("git clone https://example.org/a/b.git", "understood", "w:b"),
    # Shells
    ("bash a.sh", "opaque", ""),
    ("bash tools/dev/a.sh", "opaque", ""),
    ("bash /dev/stdin", "doubt", ""),
    ("bash -n a.sh", "known", "r:a.sh"),
    ("bash -n +n a.sh", "doubt", ""),
    ("bash -c $x", "doubt", ""),
    ("bash --version", "known", ""),
    ("nohup ls", "wrapper", "w:nohup.out"),
    ("python a.py", "opaque", ""),
]


@pytest.mark.parametrize(("line", "expected", "touched"), COMMANDS)
def test_command(line, expected, touched):
    call = read(line)
    assert (grade(call), files(call)) == (expected, touched)
    assert not (call.known and (call.destructive or call.doubts or not call.understood))


@pytest.mark.parametrize(
    ("line", "expected", "inner"),
    [
        ("timeout -k 1 5 make -j", "wrapper", "make -j"),
        ("timeout $x make", "doubt", "make"),
        ("timeout -- $xs make", "doubt", "make"),
        ("timeout --weird 5 make", "doubt", "make"),
        ("nice -5 make", "wrapper", "make"),
        ("env -i - make A=1", "wrapper", "make A=1"),
        ("env -S 'make all' b", "doubt", "make all b"),
        ("env A=1 B=$xs make", "doubt", "make"),
        ("xargs -0 -n1 rm -f", "wrapper", "rm -f <input of xargs>"),
        ("xargs", "wrapper", "echo <input of xargs>"),
        ("xargs -I% cp % a/%", "wrapper", "cp % a/%"),
        ("xargs -I% -L2 cp %", "doubt", "cp % <input of xargs>"),
        ("sudo -u a B=1 make -u", "understood", "make -u"),
        ("flock -n lock make", "understood", "make"),
        ("taskset -c 1 make", "understood", "make"),
        ("busybox rm a", "understood", "rm a"),
        ("watch -x make a", "understood", "make a"),
        ("sort --compress-program=make", "understood", "make …"),
        ("rg --pre make a", "understood", "make …"),
        ("git bisect run make -k", "understood", "make -k"),
        ("git submodule foreach git push -f", "understood", "git push -f"),
        ("find . -exec make {} + ", "known", "make {}"),
        ("find . -exec echo + ';' -print", "known", "echo +"),
    ],
)
def test_inner_command(line, expected, inner):
    call = read(line)
    assert (grade(call), [" ".join(command.argv) for command in call.commands]) == (expected, [inner])


@pytest.mark.parametrize(
    ("line", "expected", "script"),
    [
        ("bash -lc make a b", "wrapper", Script("make", ("a", "b"), "bash")),
        ("bash -euo pipefail -c make", "wrapper", Script("make", (), "bash")),
        ("sh -c - make", "wrapper", Script("make")),
        ("sh", "wrapper", Script(None)),
        ("bash -O extglob -c make", "doubt", Script("make", (), "bash")),
        ("bash -o noglob -c make", "doubt", Script("make", (), "bash")),
        ("bash +o history -c make", "doubt", Script("make", (), "bash")),
        ("zsh -c make", "wrapper", Script("make", (), "zsh")),
        ("su - a -c make", "understood", Script("make")),
        ("sudo -s", "understood", Script(None)),
        ("watch -n1 make 'a;' b", "understood", Script("make a; b")),
        ("flock lock -c make", "understood", Script("make")),
        ("strace -o '|make' ls", "understood", Script("make")),
        ("tar xf a --to-command make", "understood", Script("make")),
        ("git rebase -x make main", "understood", Script("make")),
        ("sed '1e make'", "understood", Script("make")),
    ],
)
def test_shell_text(line, expected, script):
    call = read(line)
    assert (grade(call), call.scripts) == (expected, (script,))


def test_env_hands_on_its_variables_and_directory():
    assert read("env -C a B=1 make").commands == (InnerCommand(("make",), (("B", "1"),), "a"),)


def test_xargs_input_is_unknown_wherever_it_lands():
    _, whole, part, literal = read("xargs -I% cp % a/%.b c").commands[0].argv
    assert (whole.prefix, part.prefix, whole.splits, type(literal)) == ("", "a/", False, str)
    assert read("xargs cat").commands[0].argv[-1].splits


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("grep -r a", {"include": (), "follow": "none", "hidden": True, "partial": False}),
        ("grep -R a", {"follow": "all"}),
        ("grep -d rec a", {"max_depth": None}),
        ("grep -r --include=*.py --exclude=b.py a", {"include": ("*.py",), "exclude": ("b.py",)}),
        ("grep -r --exclude=b.py --include=*.py a", {"include": (), "exclude": ()}),
        ("grep -r --exclude=.env --include=*.py a", {"include": (), "exclude": (".env",)}),
        ("grep -r --include=*.py --include=$x a", {"include": ()}),
        ("grep -r --include=*.[ch] a", {"include": (), "partial": True}),
        ("grep -r --include=b*.py a", {"include": ("*.py",)}),
        ("grep -r --exclude-dir=b/ --exclude-dir=c/d a", {"exclude_dirs": ("b",)}),
        ("grep -r --weird --include=*.py a", {"include": (), "follow": "all"}),
        ("rg a", {"hidden": False, "follow": "none"}),
        ("rg -uu -L a", {"hidden": True, "follow": "all"}),
        ("rg -g src/*.{c,h} a", {"hidden": True, "include": ("*.c", "*.h")}),
        ("rg -g src/** a", {"hidden": True, "include": ()}),
        ("rg -g !b -g *.c -g !d/ -g !e a", {"exclude": ("e",), "exclude_dirs": ("d", "e")}),
        ("rg -g *.c --iglob *.ENV a", {"hidden": True, "include": ()}),
        ("rg -t rust a", {"include": ("*.rs",)}),
        ("rg -t sh a", {"hidden": True, "include": ()}),
        ("diff a b", {"max_depth": 1, "follow": "all"}),
        ("diff -r -x c a b", {"max_depth": None, "exclude": ("c",)}),
        ("tar cf - --exclude=b a --exclude=c", {"exclude": ("b",)}),
        ("git grep a", {"tracked": True}),
        ("git grep --untracked a", {"tracked": False}),
        ("git grep a -- *.py", {"include": ("*.py",)}),
        ("find -name *.o -delete", {"include": ("*.o",), "partial": False}),
        ("find -maxdepth 2 -name *.o -mtime 1 -delete", {"include": ("*.o",), "partial": True, "max_depth": 2}),
        ("find -delete -name *.o", {"include": ()}),
        ("find -name *.o -o -delete", {"include": ()}),
        ("find -name *.o , -delete", {"include": ()}),
        ("find ! -name *.o -delete", {"include": (), "exclude": ("*.o",)}),
        ("find ( -name *.o -o -name *.a ) -delete", {"include": ("*.o", "*.a")}),
        ("find ( -name *.o -o -empty ) -delete", {"include": ()}),
        ("find ! ( -name *.o ) -delete", {"include": ()}),
        ("find ( ! -name a -o -true ) -delete", {"exclude": ()}),
        ("find -L . -delete", {"follow": "all"}),
    ],
)
def test_a_tree_has_only_filters_that_certainly_hold(line, expected):
    tree = read(line).files[0].tree
    assert {field: getattr(tree, field) for field in expected} == expected


def test_find_hands_its_command_the_files_it_reaches():
    _, found, part = read("find a b -type f -name *.c -exec cp {} {}.bak ';'").commands[0].argv
    assert (found.roots, found.tree.include, found.tree.follow) == (("a", "b"), ("*.c",), "none")
    assert type(part) is Dynamic
    assert read("find -exec cat {} +").commands[0].argv[1].tree.follow == "files"
    assert isinstance(read("find -execdir ls ';'").commands[0].directory, Dynamic)


def test_a_found_file_is_known_and_many_fill_every_role():
    assert BUILT_IN.read(("cat", Found((".",), Tree()))).known
    assert files(BUILT_IN.read(read("find -exec uniq {} ';'").commands[0].argv)) == "r:{}"
    assert files(BUILT_IN.read(read("find -exec uniq {} +").commands[0].argv)) == "r:{} w:{}"


@pytest.mark.parametrize(
    ("line", "transfers"),
    [
        ("cp a b c", [Transfer("copy", ("a", "b"), "c")]),
        ("cp -at c a", [Transfer("copy", ("a",), "c", True, Tree())]),
        ("cp -r a/ c", [Transfer("copy", ("a/",), "c", None, Tree()), Transfer("copy", ("a/",), "c", False, Tree())]),
        ("cp --parents a/b c", [Transfer("copy", ("a/b",), "c/a/b", False)]),
        ("cp -s a b", [Transfer("symlink", ("a",), "b")]),
        ("install -s a b", [Transfer("copy", ("a",), "b")]),
        ("mv -T a b", [Transfer("move", ("a",), "b", False)]),
        ("mv $xs", [Transfer("move", ("$xs",), "$xs")]),
        ("git mv a b", [Transfer("move", ("a",), "b")]),
        ("ln -s ../a", [Transfer("symlink", ("../a",), ".", True)]),
        ("ln a b", [Transfer("link", ("a",), "b")]),
    ],
)
def test_transfers(line, transfers):
    assert list(read(line).transfers) == transfers


@pytest.mark.parametrize(
    ("line", "urls"),
    [
        ("curl a.org --url https://b.org", ["http://a.org", "https://b.org"]),
        ("curl -x b.org:3128 https://a.org", ["https://a.org", "http://b.org:3128"]),
        ("curl --resolve a.org:443:192.0.2.1 https://a.org", ["https://a.org", None]),
        ("curl https://{a,b}.org/", [None]),
        ("curl https://a.org/[1-3] http://[::1]/", ["https://a.org/[1-3]", "http://[::1]/"]),
        ("wget -i list", [None]),
        ("git clone git@a.org:b/c.git", ["ssh://git@a.org/b/c.git"]),
        ("git push origin a:b", []),
    ],
)
def test_urls(line, urls):
    assert [None if isinstance(url, Dynamic) else url for url in read(line).urls] == urls


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("tee a", ()),
        ("rm -r a", ()),
        ("sort -o a", ("-o", "--output")),
        ("sed -i p a", ("-i", "--in-place")),
        ("sed 'w a'", ("w",)),
        ("find -delete", ("-delete",)),
    ],
)
def test_a_change_names_the_option_that_turns_it_on(line, option):
    assert read(line).files[-1].option == option


def test_an_uncatalogued_program_still_has_a_shape():
    options = (Option(("-abc",), listed=False), Option(("--x",), "v", listed=False))
    assert read("tool -abc a --x=v b -- -c").shape == Shape(("tool",), options, ("a", "b", "-c"), unsure=frozenset({0}))
    assert read("tool $x").shape.open
    assert not read("tool a$x").shape.open


@pytest.mark.parametrize("line", ["git push -f", "git push --forc", "git push origin +main", "git branch -D a"])
def test_every_way_to_force_shows_as_the_option(line):
    assert ("-f", "--force") in [option.names for option in read(line).shape.options]


def test_other_names_show_in_the_shape():
    assert read("gawk 1").shape.programs == ("gawk", "awk", "mawk", "nawk")
    assert read("git remote rm a").shape.subcommands == (("remote", "remove"), ("remote", "rm"))


def test_git_leading_options():
    call = read("git -C a -C b --no-pager log -p")
    assert (call.directories, call.plain_arguments) == (("a", "b"), ("log", "-p"))
    assert read("git -P --git-dir=a -P log").plain_arguments == ("--git-dir=a", "-P", "log")
    assert read("git log").plain_arguments is None
    assert read("git -C a branch").known


def test_a_global_setting_is_a_write_in_the_home_directory():
    assert read("git config --global core.pager a").files == (FileUse("write", os.path.expanduser("~/.gitconfig")),)


def test_a_name_with_a_space_is_not_a_subcommand():
    assert not BUILT_IN.read(("git status",)).understood
    assert not BUILT_IN.read(("git", "stash list")).understood
    assert not BUILT_IN.read(("@words",)).understood
