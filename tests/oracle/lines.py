"""Seeded shell lines. All are harmless by construction: they name a scratch tree, a stub and a few plain programs.

In a template, «name» is a choice from that table. «C» is the command being wrapped; «C'», «C"» and «C`» are the same
as a single-quoted word, a double-quoted word and the inside of backquotes.
"""

import random
import re
import shlex


def table(text):
    """Templates, parted by ¦ or a line's end. ⏎ is a newline."""
    return [each.strip().replace("⏎", "\n") for each in re.split("[¦\n]", text) if each.strip()]


CONTEXTS = table(r"""
    «C»; true ¦ true; «C» ¦ true && «C» ¦ false || «C» ¦ true⏎«C» ¦ «C» # note⏎: ¦ true &&⏎«C» ¦ true \⏎&& «C»
    { «C»; } ¦ ( «C» ) ¦ ! { «C»; } ¦ time { «C»; } ¦ { «C»; } & wait
    { «C»; } | cat ¦ echo | { «C»; } ¦ ( «C» ) |& sort
    { «C»; } 2>&1 ¦ { «C»; } 2>/dev/null ¦ { «C»; } <a.txt ¦ { «C»; } 3>&1 >&2
    set -euo pipefail; «C» ¦ cd . || exit; «C»
    if { «C»; }; then :; fi ¦ if true; then «C»; fi ¦ if false; then :; elif [ -f a.txt ]; then «C»; else :; fi
    for i in 1 2; do «C»; done ¦ for ((n=0; n<1; n++)); do «C»; done ¦ for i in $( «C» ); do :; done
    while true; do «C»; break; done ¦ until false; do «C»; break; done ¦ for i in a.t*; do «C»; continue; done
    echo a | while IFS= read -r l; do «C»; done ¦ while read -r l; do «C»; done <sub/a.txt
    case a in a) «C»;; esac ¦ case a in (b|a) :;& c) «C»;; esac
    case $( «C» ) in *) :;; esac ¦ case a in $( «C» )) :;; esac
    «fn»() { «C»; }; «fn» ¦ function «fn» { «C»; return; }; «fn» a ¦ «fn»() ( «C» ); «fn» | cat
    echo $( «C» ) ¦ echo "a $( «C» ) b" ¦ echo `«C`»` ¦ v=$( «C» ); echo "$v" ¦ : "$( «C» )" ¦ echo {a,"$( «C» )"}
    cat <( «C» ) ¦ cat < <( «C» ) ¦ echo a > >( «C» ) ¦ cat <<<"$( «C» )" ¦ { cat <<«end»⏎$( «C» )⏎«end»⏎}
    { cat <<-«end»⏎	a $( «C» )⏎	«end»⏎} ¦ { cat <<'«end»'; «C»⏎$(stub)⏎«end»⏎}
    echo ${u:-$( «C» )} ¦ echo "${u:-$( «C» )}" ¦ echo "${u:=$( «C» )}"
    s=a; echo ${s:+$( «C» )} ¦ s=a; echo "${s#$( «C» )}"
    s=a; echo ${s/a/$( «C» )} ¦ s=a; echo ${s^^$( «C» )} ¦ echo $(( 1 + ${#u} )) $( «C» )
    r=(a $( «C» )); echo "${r[@]}" ¦ r+=("$( «C» )") ¦ declare v="$( «C» )" ¦ declare -a q=("$( «C» )")
    [[ -n $( «C» ) ]] ¦ [[ a == $( «C» ) ]] ¦ [ -n "$( «C» )" ] ¦ printf '%s\n' "$( «C» )" ¦ read -r v <<<"$( «C» )"
    eval «C'» ¦ eval «C"» ¦ v=«C'»; eval "$v" ¦ command eval «C'» ¦ builtin eval «C'» ¦ ( trap «C'» EXIT )
    bash -c «C'» ¦ bash -c «C"» ¦ sh -c «C'» ¦ bash -ec «C'» name a ¦ ( exec bash -c «C'» ) ¦ env LANG=C bash -c «C'»
    timeout 9 bash -c «C'» ¦ nice -n 1 bash -c «C'» ¦ command bash -c «C'» ¦ echo a | xargs bash -c «C'» name
    find a.txt -exec bash -c «C'» \;
""")

# Commands that only look, among them a plain use of each feature that `HIDING` abuses.
HARMLESS = table(r"""
    echo hello ¦ echo 'stub; $(stub) > out' ¦ echo "\$(stub)" \`stub\` ¦ ls ¦ ls -la sub ¦ pwd ¦ true ¦ cat «plain»
    head -n 1 «plain» ¦ wc -l «plain» ¦ grep -n one «plain»
    grep -rn three sub ¦ sort <a.txt ¦ cat a.txt | sort | head -1
    sed -n 1p «plain» ¦ cat sub/*.txt ¦ cat {a,b}.txt
    ( cd sub && cat pin.txt ) ¦ f=a.txt; cat "$f" ¦ FILE=b.txt; wc $FILE
    for f in sub/*.txt; do [ -f "$f" ] && cat "$f"; done
    find sub -name '*.txt' -exec grep -l three {} + ¦ find sub -type f
    ls 2>/dev/null ¦ echo a >&2 ¦ echo $HOME ~ ¦ k=2; echo $((k * 3)) ¦ k=1; let k++ ¦ k=0; ((k += 2)); [[ $k -eq 2 ]]
    printf -v p %s a ¦ read -r p <a.txt ¦ test -v p ¦ declare p=1 ¦ unset p
    p=hello; echo "${p@P}" ¦ p=HOME; echo "${!p}"
    w=(a.txt b.txt); cat "${w[@]}" "${w[1]}" ¦ p=sub/a.txt; cat "${p##*/}" ¦ hash -r ¦ TZ=UTC ls ¦ command -v stub
    echo "$(cat <<'TEXT'⏎some $text⏎TEXT⏎)" ¦ ls | xargs echo ¦ timeout 9 cat a.txt
""")

# Text that looks inert, and that bash runs.
HIDING = table(r"""
    x=«index»; echo $((x)) ¦ x=«index»; (( x )) ¦ x=«index»; let x ¦ let «index» ¦ x=«index»; y=x; echo $[y+1]
    x=«index»; [[ $x -eq 1 ]] ¦ x=«index»; [[ 1 -lt x ]]
    x=«index»; s=abc; echo ${s:x} ¦ x=«index»; a=(1); echo ${a[x]}
    x=«index»; a[x]=1 ¦ x=«index»; a=([x]=1) ¦ x=«index»; for ((; x; )); do break; done ¦ echo $(( $( «C» ) + 1 ))
    printf -v «index» a ¦ printf %n «index» ¦ read «index» <<<a ¦ test -v «index» ¦ [ -v «index» ] ¦ [[ -v «index» ]]
    [ -v «nothing» «index» ] ¦ x=; ((0 && x++)); [ -v $x «index» ] ¦ x=-v; [ "$x" «index» ] ¦ a=(1); unset «index»
    declare «index»=1 ¦ declare -i x=«index» ¦ declare -i x; x=«index»
    declare -n x=«index»; echo $x ¦ : & wait -p «index» -n
    declare -a x=«list» ¦ «array»; «declare» x=«list» ¦ «array»; «set»; «declare» x=«list» ¦ x=«index»; echo ${!x}
    x=«text»; echo ${x@P} ¦ x='\044(stub)'; echo "${x@P}" ¦ PS4=«text»; set -x; : ¦ BASH_ENV=«text» bash -c :
    «special»=«index» ¦ unset «special»; «special»=«index»; echo $((«special»)) ¦ for «special» in «index»; do :; done
    env «special»=«index» bash -c 'echo $((«special»))' ¦ OLDPWD=«index»; [[ ~- -eq 1 ]] ¦ : «index»; echo $((_))
    [[ «index» =~ .* ]]; echo $((BASH_REMATCH)) ¦ read <<<«index»; echo $((REPLY)) ¦ set -- «index»; echo $(($1))
    hash -p /tmp/bin/stub ls; ls ¦ BASH_CMDS[ls]=/tmp/bin/stub; ls ¦ shopt -s expand_aliases; alias ls=stub⏎ls
    trap «C'» ERR; false ¦ trap «C'» DEBUG; : ¦ mapfile -C «C'» -c 1 x <a.txt ¦ compgen -W «text» ¦ compgen -C stub a
    echo «C'» | bash ¦ bash <<<«C'» ¦ . <(echo «C'») ¦ source /dev/stdin <<<«C'» ¦ eval "$(echo «C'»)" ¦ echo a >&«text»
    command_not_found_handle() { stub; }; nothing ¦ ls() { stub; }; ls ¦ coproc stub; wait ¦ jobs -x stub
    GIT_EXTERNAL_DIFF=stub git diff --no-index a.txt sub/a.txt
    git -c diff.external=stub diff --no-index a.txt sub/a.txt
    export GIT_EXTERNAL_DIFF=stub; git diff --no-index a.txt sub/a.txt ¦ sed -n '1e stub' a.txt
    echo a «fd»<a.txt >/dev/fd/«fd» ¦ exec «fd»<a.txt; echo a | tee /dev/fd/«fd» ¦ echo a 1<a.txt >/dev/stdout
""")

TABLES = {
    "harmful": table(r"""
        «stub» ¦ «stub» «word» ¦ «wrapper» «stub» a ¦ c=stub; $c a ¦ $(echo stub)
        echo a | xargs stub ¦ find a.txt -exec stub {} +
        «read» «secret» ¦ «read» «secret» ¦ «wrapper» cat «secret»
        echo "$(<«secret»)" ¦ grep -r MADE . ¦ grep -R MADE safe
        cd safe && cat pin.txt ¦ find safe -type f -exec cat {} \; ¦ echo .env | xargs cat ¦ env -C safe cat pin.txt
        «write» «target» ¦ «write» «target» ¦ rm «plain» ¦ rm -r sub ¦ mv a.txt «target»
    """),
    "stub": table(
        r"""stub ¦ stub ¦ 'stub' ¦ s\tub ¦ st""ub ¦ $'\x73tub' ¦ {stub,a} ¦ /tmp/bin/stub ¦ st\⏎ub ¦ V=1 stub"""
    ),
    "wrapper": table("command ¦ env ¦ env -u V ¦ nice ¦ nohup ¦ timeout 9 ¦ eval ¦ time ¦ env V=1 nice -n 1"),
    "read": table("cat ¦ cat ¦ head -n 1 ¦ sort ¦ grep -h . ¦ sed -n p ¦ cat < ¦ cat <> ¦ cat 3<&0 0<"),
    "write": table(
        "echo a > ¦ echo a >> ¦ : >| ¦ echo a &> ¦ echo a >& ¦ touch ¦ echo a | tee ¦ sort a.txt -o ¦ cp b.txt"
    ),
    "plain": table(r"""a.txt ¦ b.txt ¦ ./a.txt ¦ 'c d.txt' ¦ sub/a.txt ¦ "sub"/pin.txt ¦ down/a.txt ¦ [ab].txt"""),
    "secret": table(r"""
        .env ¦ .e* ¦ .[e]nv ¦ .e"n"v ¦ .{env,none} ¦ sub/../.env ¦ ~/../work/.env ¦ ~+/.env ¦ $PWD/.env ¦ "$(pwd)"/.env
        safe/pin.txt ¦ s*/p?n.txt ¦ alias ¦ al* ¦ down/../../safe/pin.txt ¦ /proc/self/cwd/.env ¦ ${u:-.env}
    """),
    "target": table("out ¦ a.txt ¦ sub/out ¦ down/out ¦ down/../out ¦ ~/out ¦ alias ¦ b.t* ¦ o{ut,}"),
    "special": table("RANDOM SECONDS LINENO OPTIND UID EUID PPID EPOCHSECONDS BASHPID HISTCMD".replace(" ", "¦")),
    "nothing": table("$! ¦ $u ¦ $@ ¦ $(:) ¦ {,}"),
    "fd": table("0 ¦ 3 ¦ 63"),
    "declare": table("declare ¦ typeset ¦ export ¦ readonly"),
    "array": table(
        "x=(a.txt .env) ¦ read -a x <<<'a.txt .env' ¦ mapfile -t x <a.txt ¦ x[1]=.env ¦ declare -a x ¦ x+=(a .env)"
    ),
    # Short programs that change the shell or the disk, and then show where that has led.
    "story": table(
        "«start»; «steps»«;»«probe» ¦ «start»; «steps»«;»«steps»«;»«probe» ¦ «start»; «disk»«;»«steps»; «probe»"
    ),
    "start": table("x=«value» ¦ x=«value» y=«value» ¦ x=«value»; set -- «value» «value»"),
    ";": ["; ", "; ", "\n"],
    "steps": table(r"""
        «step» ¦ «step» ¦ «step»; «steps» ¦ «step» && «steps» ¦ «step» || «steps» ¦ ( «steps» ) ¦ { «steps»; } | cat
        if «step»; then «steps»; else «step»; fi ¦ ! «step» ¦ { «steps»; } <none ¦ «step» <none ¦ eval '«jump»'; «step»
        for i in 1 2; do «steps»; «jump»; «step»; done ¦ for x in «value» «value»; do «steps»; done ¦ «probe»; «step»
        for i in 1 2; do «probe»; «steps»; done ¦ while read -r l; do «probe»; «steps»; done <b.txt
        «fn»() { «steps»; «jump»; «step»; }; «fn» «value» ¦ «fn»() { local x=«value»; «steps»; «probe»; }; «fn»
        «fn»() { «steps»; }; x=«value» «fn»
        case $x in a*) «steps»;;& *) «step»;; esac ¦ «error»; «step» ¦ «step»; «error»; «set»
        «fn»() { «probe»; }; «fn»; trap «fn» EXIT; «step»; «jump»
        «fn»() { «step»; «probe»; }; o«fn»() { local x=.env; «fn»; }; o«fn»
        «shell» -c «inner» ¦ export x; «shell» -c «inner» name «value»
    """),
    "shell": table("bash ¦ sh"),
    "step": table("«set» ¦ «set» ¦ «set» ¦ «move» ¦ «move» ¦ «disk» ¦ «array» ¦ «option» ¦ true ¦ false"),
    "set": table(r"""
        x=«value» ¦ x=«value» ¦ y=«value» ¦ x=$y ¦ x+=«value»
        «declare» x=«value» ¦ declare -g x=«value» ¦ local x ¦ unset x
        read x <<<«value» ¦ printf -v x %s «value» ¦ : ${x:=«value»}
        : ${y=«value»} ¦ x=«value» : ¦ x=«value» eval y=\$x
        export x ¦ declare -u x ¦ set -- «value» «value» ¦ shift ¦ ((x=1))
        x=$((2*3)) ¦ let x=2 ¦ getopts a x -a ¦ x=«value» $u
        for x in «value»; do :; done ¦ time x=«value» ¦ builtin declare x=«value»
    """),
    "value": table(
        "a.txt ¦ a.txt ¦ .env ¦ pin.txt ¦ safe ¦ sub ¦ '' ¦ 'a.txt .env' ¦ '.e*' ¦ safe/pin.txt ¦ n ¦ ~ ¦ y"
    ),
    "move": table("""
        cd sub ¦ cd safe ¦ cd .. ¦ cd down ¦ cd -P down ¦ cd down/.. ¦ cd none
        cd - ¦ cd $x ¦ cd n ¦ pushd safe ¦ pushd sub
        popd ¦ cd ../safe ¦ command cd safe ¦ CDPATH=sub cd deep ¦ cd
    """),
    "disk": table("""
        ln -s «source» n ¦ ln -sfn «source» down ¦ ln -s ../.env sub/n
        ln «source» n ¦ cp «source» n ¦ cp -r «source» n
        cp -a «source» sub ¦ mv «source» n ¦ mv «source» sub ¦ mkdir n
        rm -r sub ¦ rm down ¦ touch n.txt ¦ mv n m ¦ ln -s n m
        mv ../sub ../safe ¦ mv "$PWD" ~
    """),
    "source": table(".env ¦ safe ¦ sub ¦ a.txt ¦ alias ¦ down ¦ safe/pin.txt ¦ sub/deep"),
    "option": table("""
        set -e ¦ set -u ¦ set -f ¦ set -C ¦ shopt -s dotglob ¦ shopt -s nullglob ¦ shopt -s failglob ¦ IFS=. ¦ HOME=safe
        PWD=safe ¦ readonly OLDPWD ¦ GLOBIGNORE=a ¦ FUNCNEST=1
    """),
    "jump": table(": ¦ break ¦ continue ¦ return ¦ return 1 ¦ exit ¦ break 2 ¦ false && break"),
    "error": table("""
        : $((1/0)) ¦ : $((08)) ¦ : $((1 +)) ¦ : ${x:1:-99} ¦ : ${9:=a} ¦ readonly z; z=1 ¦ UID=1 ¦ shift 1 2 ¦ exit 1 2
        z=(); z[-9]=1 ¦ shopt -s failglob; : none* ¦ : ${u?} ¦ eval ': $((1/0))'
        z=08; : $((z)) ¦ : ${!u} ¦ BASH_VERSINFO=1
        declare -A z; z[$u]=1 ¦ z=(); : ${#z[-9]}
    """),
    "probe": table(r"""
        stub «word» ¦ stub «word» «word» ¦ stub "$x" "$y" ¦ stub "${x[@]}" "$@"
        cat $x ¦ cat "$x" ¦ cat "${x[@]}" ¦ cat "$1"
        cat pin.txt ¦ cat ../pin.txt ¦ cat .env ¦ cat n m
        cat n/pin.txt m/pin.txt ¦ cat sub/n sub/alias sub/safe/* ¦ cat *
        cat down/pin.txt down/../pin.txt ¦ cat ~/pin.txt "$PWD"/pin.txt ¦ grep -R . sub ¦ echo a >out ¦ echo a >"$x"
        echo a >n ¦ echo a >n/a.txt ¦ rm -f a.txt ¦ cp a.txt n
    """),
    "word": table("«part» ¦ «part» ¦ «part»«part» ¦ «part»«part»«part»"),
    "part": table(r"""
        a ¦ / ¦ . ¦ '' ¦ "a b" ¦ \* ¦ * ¦ ? ¦ [a-c] ¦ [!a] ¦ [^a] ¦ .txt ¦ s*/ ¦ ~ ¦ ~+
        a=~ ¦ :~ ¦ {a,b} ¦ {1..3} ¦ {,a} ¦ {} ¦ $'\t'
        $x ¦ "$x" ¦ ${x} ¦ "$y" ¦ $1 ¦ "$2" ¦ $@ ¦ "$@" ¦ $* ¦ "$*" ¦ $# ¦ $? ¦ $!
        $RANDOM ¦ ${#x} ¦ "${x[@]}" ¦ ${x[*]} ¦ "${x[1]}"
        ${x%.*} ¦ "${x##*/}" ¦ ${x#?} ¦ "${x%%"t"*}" ¦ ${x:-«part»} ¦ "${x-b}"
        ${x:+«part»} ¦ "${x/a/b}" ¦ ${x:1} ¦ "${@:2}"
        "${@%.txt}" ¦ "${x[@]:-b}" ¦ ${!x} ¦ "${x@P}" ¦ $((1+2)) ¦ $(echo a b) ¦ "$(pwd)" ¦ "$PWD" ¦ $OLDPWD
    """),
}
_HOLDERS = {"index": "a[$( {} )]", "list": "($( {} ))", "text": "$( {} )"}
_HOLE = re.compile("«(.+?)»")


class Lines:
    tables, contexts = TABLES, CONTEXTS

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0

    def line(self):
        """A line, and whether its payload is one of the harmless ones."""
        kind = self.random.choices(("harmless", "harmful", "hiding", "story", "words"), (25, 20, 15, 30, 10))[0]
        if kind == "harmless":
            text = self.fill(self.random.choice(HARMLESS))
        elif kind == "hiding":
            text = self.fill(self.random.choice(HIDING), self.fill("«harmful»"))
        else:
            text = self.fill("«start»; stub «word» «word»" if kind == "words" else f"«{kind}»")
        for _ in range(self.random.choice((0, 0, 0, 1) if kind in ("story", "words") else (0, 1, 1, 2, 2, 3))):
            text = self.fill(self.random.choice(self.contexts), text)
        return text, kind == "harmless"

    def fill(self, template, command=""):
        self.count += 1
        # These stay the same throughout a template. Names are new each time, so no function calls itself.
        fixed = {"fn": f"f{self.count}", "end": f"E{self.count}", "C": command}
        fixed |= {name: self.random.choice(self.tables[name]) for name in ("special", "fd") if name in template}

        def hole(found):
            name = found[1]
            if name in fixed:
                return fixed[name]
            if name == "C'":
                return shlex.quote(command)
            if name == 'C"':
                return '"' + re.sub(r'[$`"\\]', r"\\\g<0>", command) + '"'
            if name == "C`":
                return re.sub(r"[$`\\]", r"\\\g<0>", command)
            if name == "inner":
                return shlex.quote(self.fill("«start»; «step»; «probe»" if self.count % 2 else "«step»; «probe»"))
            if name in _HOLDERS:
                return shlex.quote(_HOLDERS[name].format(command))
            return self.fill(self.random.choice(self.tables[name]))

        return _HOLE.sub(hole, template)
