"""Seeded lines that know where zsh and dash differ from bash. Like those of `lines.py`, all are harmless."""

from oracle.lines import CONTEXTS, TABLES, Lines, table

ZSH_CONTEXTS = table(r"""
    zsh -c «C'» ¦ zsh -fc «C"» ¦ zsh -ec «C'» name a ¦ timeout 9 zsh -c «C'» ¦ echo a | { «C»; } ¦ : | ( «C» )
    { «C» } ¦ () { «C»; } ¦ repeat 1 { «C»; } ¦ { :; } always { «C»; } ¦ for i (1) { «C»; } ¦ cat =( «C» )
""")

HARMLESS = table(r"""
    cat sub/**/a.txt ¦ wc -l sub/**/*.txt ¦ ls **/a.txt ¦ f='c d.txt'; cat $f ¦ echo === ¦ [ a = a ] ¦ echo "${HOME}:r"
    cat a.txt | while read -r l; do echo "$l"; done ¦ printf '%s: %d\n' a 1 ¦ git_ref=HEAD; echo $git_ref~1 HEAD^
    echo @{u} {} a={b} ¦ for n in {1..3}; do echo "$n: a"; done ¦ cat <a.txt >/dev/null 2>&1 ¦ echo a | cat | cat
""")

# Text that does nothing of the kind in bash.
OWN = table(r"""
    cat «deep» ¦ cat «deep» ¦ grep -h MADE «deep» ¦ rm «deep» ¦ echo a >«deep» ¦ cat <«deep» ¦ stub «deep»
    echo x | cd safe; cat pin.txt ¦ f=a.txt; echo .env | read f; cat $f ¦ f=a.txt; : | f=.env; cat $f
    f=a.txt; : ${g:=.env} | :; cat $g ¦ f=a.txt; g=; : ${g:=.env} & cat $g$f
    : | exit; stub ¦ time cd safe; cat pin.txt
    f='.e*'; cat $~f ¦ f='a.txt .env'; cat $=f ¦ f=(a .env); cat $^f ¦ f=.env.x; cat $f:r ¦ f=x/.env; cat "$f:t"
    f=.envy; cat $f[1,4] ¦ f=.envy; cat "${f[1,4]}" ¦ f=.ENV; cat ${f:l} ¦ f=.ENV; cat ${(L)f} ¦ f=(.env a); cat ${f[1]}
    f=(a.txt .env); cat $f ¦ f=$PWD/safe; cat ~f/pin.txt ¦ root=$PWD; cat ~root/.env ¦ f=«text»; : ${(e)f} ¦ =stub a
    cdpath=(safe/..); cd safe; cat pin.txt ¦ cdpath=safe; cd . ¦ path=(/tmp/bin); stub ¦ argv=(.env); cat $1
    1=.env; cat $1 ¦ 1=a stub ¦ é=a stub ¦ set -- a b c d e f g h i .env; cat $10 ¦ f=a; : ${f::=.env}; cat $f
    NULLCMD=stub; >out ¦ READNULLCMD=stub; <a.txt ¦ <.env ¦ pager() { stub; }; <a.txt ¦ env NULLCMD=stub zsh -c '>out'
    commands[ls]=/tmp/bin/stub; ls ¦ functions[ls]=stub; ls ¦ options=(globdots on); cat * ¦ setopt globdots; cat *
    ls *(e:stub:) ¦ ls ${u:-*(e:stub:)} ¦ cat *(D) ¦ cat (.env|a) ¦ if :; then(stub); fi
    cat <1-2>a.txt ¦ {stub} ¦ {stub a}
    echo a >! out ¦ echo a >>!out ¦ echo a >&! out ¦ true &!stub ¦ stub 10>out
    stub 2&>out ¦ echo a 2>&1- ¦ echo &>out stub
    chpwd() { stub; }; cd sub ¦ «fn»() { x=.env; }; x=a; chpwd_functions=(«fn»); cd .; cat $x ¦ TRAPEXIT() { stub; }
    chdir safe; cat pin.txt ¦ noglob stub ¦ nocorrect stub ¦ - stub ¦ repeat 1 stub ¦ exec eval stub ¦ exec noglob stub
    print -v «index» a ¦ print -P '$(stub)' ¦ emulate sh -c stub
    dirs safe; popd; cat pin.txt ¦ cd sub; cd +1; cat .env
    cd sub; cd sub safe; cat pin.txt ¦ cd sub; OLDPWD=safe; cd -; cat .env
    command cd sub; cat .env ¦ : | time eval stub
    «number» ¦ «number» ¦ «number» ¦ «number»
    x=a; «fn»() { trap x=.env EXIT; }; «fn»; cat $x ¦ x=.env; «fn»() { readonly x=a; }; «fn»; cat $x
    x=.env; eval ': none*; x=a'; cat $x ¦ x=.env; command eval ': ${u?}; x=a'; cat $x ¦ [[ .env =~ .* ]]; cat $MATCH
    MATCH=a; [[ .env =~ .* ]]; cat $MATCH ¦ [[ a || stub ]] ¦ [[ a > out ]] ¦ ((stub)) ¦ echo $[1|stub ] ¦ cat $'\.env'
    x=.env; x+=a; cat $x ¦ typeset -L4 x=.envy; cat $x ¦ typeset -T X x; X=.env; cat $x ¦ read -A x <<<.env; cat $x
""")

ZSH_TABLES = TABLES | {
    "deep": table("""
        **/pin.txt ¦ **/*.txt ¦ ***/pin.txt ¦ links/***/p* ¦ s*/**/p* ¦ **/.env
        ./**/**/a.txt ¦ **/ ¦ **/deep/../../../.env
        sub/**/../../.env ¦ **/**/a.txt ¦ **//a.txt ¦ '**'/a.txt ¦ a**/a.txt ¦ down/**/a.txt ¦ ../**/.e* ¦ **/up/*
    """),
    # Places in which zsh evaluates a word.
    "number": table(r"""
        a=(1); «evaluating» ¦ a=(1); v=«index»; «evaluating»
    """),
    "evaluating": table(r"""
        printf %d «sum» ¦ printf '%s%*s' a «sum» b ¦ printf '%2$d' a «sum» ¦ printf '\045d' «sum» ¦ printf -v p %x «sum»
        printf %s%f a 1 b «sum» ¦ printf -- %.*s «sum» a ¦ exit «sum» ¦ return «sum» ¦ shift «sum» ¦ test -t «sum»
        for i in 1; do break «sum»; done ¦ [ «sum» -eq 1 ] ¦ [[ -t «sum» ]] ¦ read -t «sum» p ¦ read -u «sum» p
        ((n=1)); n=«sum» ¦ ((n=1)); read n <<<«sum» ¦ let n=1; for n in «sum»; do :; done ¦ ((n=1)); n=«sum» :
        ((n=1)); export n=«sum» ¦ for ((n=0; n<1; n++)); do :; done; n+=«sum» ¦ COLUMNS=«sum» ¦ LINES=«sum» ls
        SHLVL=«sum» ¦ HISTSIZE=«sum» ¦ integer n=«sum» ¦ echo $a[«sum»] ¦ echo "$a[v]" ¦ ulimit -n «sum» ¦ umask «sum»
        wait «sum» ¦ cd -«sum» ¦ getopts a n «sum» ¦ kill -l «sum»
        echo {1..«sum»} ¦ trap : «sum» ¦ t=-t; [ "$t" «sum» ]
        [ "$(echo -t)" «sum» ] ¦ gt=«index»; test "$(echo -t)" -gt ¦ gt=«index»; test "$(echo -t)" -gt 1 -o a
        a=«index»; test "$(echo -t)" -a b ¦ o=«index»; test ! "$(echo -t)" -o -a b ¦ set -- a -a -t «sum»; [ -n $argv ]
        builtin printf %d «sum» ¦ [ ! -t «sum» ] ¦ unset 'a[v]' ¦ type «sum» ¦ echo >&«sum» ¦ pushd +«sum»
    """),
    "sum": table("«index» ¦ v"),
    "shell": table("bash ¦ sh ¦ zsh ¦ zsh"),
    "step": [*TABLES["step"], ": | «set»", ": | «move»", "«set» | :", "«move» | :"],
    "value": [*TABLES["value"], "=sh", "a:~", "''~", "$y~", "a:=sh", "1..2", "a,b", "{a,b}", "1+1"],
    "part": TABLES["part"]
    + table(r"""
        = ¦ =sh ¦ == ¦ ~x ¦ ~- ¦ "" ¦ :r ¦ :h ¦ :a ¦ :p ¦ : ¦ [1] ¦ [-1] ¦ ^ ¦ # ¦ !
        $ ¦ + ¦ { ¦ } ¦ , ¦ .. ¦ 1 ¦ 0 ¦ x
        **/ ¦ $x ¦ $x ¦ $y ¦ $y ¦ ${y} ¦ $0 ¦ ${x[@]} ¦ ${x[0]} ¦ "${x[*]}"
        {$x} ¦ {1..$x} ¦ {"1..2"} ¦ {03..1} ¦ {a..c}
        {1..5..2} ¦ {c..a} ¦ {3..1} ¦ {$x,$y} ¦ "$x«part»" ¦ ${x#«part»}
        ${x%%«part»} ¦ "${x%«part»}" ¦ ${x:0:1} ¦ ${x:r}
        $'\q' ¦ $'\x41' ¦ $'\101' ¦ \= ¦ '~' ¦ `echo a` ¦ $(pwd) ¦ é ¦ ${x##*.} ¦ "${x:-«part»}" ¦ ${x#$y} ¦ \⏎
    """),
}


class ZshLines(Lines):
    tables, contexts = ZSH_TABLES, CONTEXTS + ZSH_CONTEXTS

    def line(self):
        kind = self.random.choices(("shared", "harmless", "own", "words"), (55, 5, 20, 20))[0]
        if kind == "shared":
            return super().line()
        if kind == "words":
            return self.fill("«start»; y=«value»; stub «word» «word»«word»"), False
        text = self.fill(self.random.choice(HARMLESS if kind == "harmless" else OWN), self.fill("«harmful»"))
        for _ in range(self.random.choice((0, 0, 1, 2))):
            text = self.fill(self.random.choice(CONTEXTS), text)
        return text, kind == "harmless"
