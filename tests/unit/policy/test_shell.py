import shutil
import subprocess
from itertools import product

import pytest

from sayso.policy.shell import may_run, only_reads, only_reads_or_runs, only_runs
from sayso.policy.shell.lines import parse
from sayso.policy.shell.programs import READERS
from tests.support.shell_lines import CHANGES, CHANGES_HERE, READS

LISTED = ["git status", "npm test"]


def each_of(text):
    return [line for row in text.strip().splitlines() for line in row.strip().split("  ")]


def test_no_line_that_changes_something_passes_and_every_read_does():
    assert len(set(CHANGES)) >= 150
    assert [line for line in CHANGES if only_reads(line)] == []
    assert [line for line in CHANGES if only_reads_or_runs(line, LISTED)] == []
    assert [line for line in READS if not only_reads(line)] == []


def test_bash_agrees_with_the_labels(tmp_path):
    start, work = tmp_path / "start", tmp_path / "work"
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(tmp_path), "GIT_OPTIONAL_LOCKS": "0"}
    (tmp_path / ".gitconfig").write_text(
        "[user]\nname = Ana\nemail = ana@example.com\n[diff]\nautoRefreshIndex = false\n"
    )
    set_up = (
        "mkdir -p start/d; cd start; seq 3 > a; seq 2 > b; printf '#!/bin/sh\\n: > marked' > mark; "
        "chmod +x mark; cp mark d/ls; git init -q --template=; git add .; git commit -qm a; "
        "seq 4 > a"
    )
    subprocess.run(["bash", "-ec", set_up], cwd=tmp_path, env=env, check=True)

    def files(folder):
        found = (path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder): path.read_bytes() for path in found}

    def changes(line):
        if not work.exists():
            shutil.copytree(start, work)
        quiet = {"stdin": subprocess.DEVNULL, "capture_output": True, "timeout": 30}
        subprocess.run(["bash", "-c", line], cwd=work, env=env, **quiet)
        if changed := files(work) != before:
            shutil.rmtree(work)
        return changed

    before = files(start)
    assert [line for line in CHANGES_HERE if not changes(line)] == []
    assert [line for line in READS if changes(line)] == []


@pytest.mark.parametrize(
    "line", ["", " ", "# a note", "ls 'a", "ls &&", "ls\0", "ls \ud800", "ls " + "a " * 60_000]
)
def test_what_cannot_be_parsed_counts_against_the_call(line):
    assert not only_reads(line)
    assert not only_runs(line, ["ls"])
    assert may_run(line, ["rm"]) == bool(line.partition("#")[0].strip())


def test_a_long_chain_is_read_and_deep_nesting_is_not():
    assert only_reads(" && ".join(["ls"] * 5000))
    assert not only_reads("echo " + "$(echo " * 2000 + ")" * 2000)
    assert not only_reads(")" * 90_000)  # The parser would spend minutes on recovering from this.
    assert not only_reads("nice " * 50 + "ls")


def test_an_unlisted_program_or_flag_is_no_reader():
    assert not any(map(only_reads, ["bat a", "ls --unheard-of", "./ls", "git whatchanged", "git"]))
    takes_anything = [name for name, row in READERS.items() if "*" in row.takes]
    assert takes_anything == [("echo",)]


def test_only_runs_wants_every_part_to_start_with_listed_words():
    passing = ["npm test", "npm  'test' -- -t $x 2>&1", "git status && npm test >/dev/null"]
    failing = [
        *("npm testx", "npm", "npm run test", "npm $x", "./npm test", "sudo npm test", "ls"),
        *("npm test; rm x", "npm test $(rm x)", "npm test > out", "npm test | tail"),
        *("CI=1 npm test", "export CI=1; npm test", "unset CI; npm test", "cd /; npm test"),
    ]
    assert [line for line in passing if not only_runs(line, LISTED)] == []
    assert [line for line in failing if only_runs(line, LISTED)] == []
    assert only_reads_or_runs("cd app && npm test 2>&1 | tail -5", LISTED)
    assert not only_reads_or_runs("npm test | tee out", LISTED)


def test_the_parser_finds_the_words_that_bash_passes(tmp_path):
    words = ["-", "--", "- -", "-1", "0", "==", "=~", "a=b", "{}", "!", "''", "in", "a-", "'-'"]
    heredocs = ["<<E", "<<'E'", "<<-E", "<<\\E", "0<<E"]
    signs = [*heredocs, "<<<a", ">o", "2>&1", "<&-", "&>o", "&>o 2>&1", "&>o <<E"]
    forms = ["p {0} {1}", "p {0}{1}", "p {1} {0}", "p a {0} {1} b"]
    lines = [
        form.format(word, sign) + "\ntext\nE" * ("E" in sign)
        for form, word, sign in product(forms, words, signs)
    ]
    understood = {line: found.commands for line in lines if (found := parse(line))}
    assert all(f"p {word} {sign}\ntext\nE" in understood for word in words for sign in heredocs)
    script = """p() { printf '%s,' p "$@" >&9; }; exec 9>&1; for l; do eval "$l"; echo >&9; done"""
    command = ["bash", "-c", script, "bash", *understood]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    for (line, commands), given in zip(
        understood.items(), printed.stdout.splitlines(), strict=True
    ):
        (found,) = commands
        if all(word.known for word in found):
            assert [word.text for word in found] == given.split(",")[:-1], line


def test_a_commit_message_on_standard_input_is_not_a_command():
    line = "git add -A && git commit -F - <<'EOF'\nFix push notifications\nEOF"
    assert not may_run(line, ["git push"])
    assert only_runs(line, ["git add", "git commit -F -"])
    assert may_run(f"{line}\ngit push", ["git push"])
    for rest in ("; git log", " 2>&1 | tail", " -q && git log", " &"):
        longer = line.replace("'EOF'", f"'EOF'{rest}")
        assert not may_run(longer, ["git push"])
        assert may_run(longer.replace(rest, f"{rest} git log; git push"), ["git push"])


def test_a_line_that_may_print_the_environment_is_no_reader():
    lines = each_of(r"""
        env  env -0  printenv  printenv KEY  set  declare -p  export  export -p  xargs printenv
        ps e  ps  ps aux  ps -ef  ps -o args  ps -o pid e  ps -o pid,command  pgrep -a x
        pgrep -lf x
        jq -n env  jq -n '$ENV.KEY'  jq -n --arg a b env  jq -n '"\(env.KEY)"'  jq -n "$(cat a)"
        jq -n 'include "a"; f'  jq -nf a  awk 'BEGIN{print ENVIRON["KEY"]}'
        echo $KEY  echo "${KEY:-none}"  echo $key  ls "a$KEY"  cat <<< $KEY  cat < $KEY  echo $_
        printf %s "$KEY"  for k in $KEY; do echo $k; done  for key in $key; do echo; done
        for key in; do :; done; echo $key  true | read key; echo $key  mkdir $KEY  git add a$KEY
        until read key; do echo $key; done  while read key || true; do echo $key; done
        cat /proc/self/environ  strings /proc/1/cmdline  cat /proc/*/env*  cat /pro?/1/e*
        tr a b < /proc/$$/environ  cat /{proc,a}/1/e*  cat /usr/../proc/1/e*  cat ../../p*/1/e*
        cat /dev/fd/../e*  cat "/pr"oc/1/e*  cat $'/proc/1/environ'
        wc --files0-from=/proc/1/environ
        cd /proc/self && cat environ  cd / && cat proc/1/e*  cd / && grep -ra KEY .
        grep -ra KEY /proc  grep -ra KEY /  rg -a KEY ../../..  echo /proc/1/environ | xargs cat
        find / -name environ -exec cat {} +  for f in /proc/*; do cat "$f"/e*; done
        cd / && cd proc && cd self && cat environ  cd -P /dev/fd && cd .. && cat environ
        cd /dev; cat fd/../e*  cat /dev/f[d]/../e*  cat /d?v/fd/../../self/../1/e*
        cat {/proc/self/environ,a}  cat {/proc,/x}/self/e*  cat {a,{b,/pr}}oc/1/e*
        cat ${GOPATH:-/proc/self/environ}  grep -ra KEY {/,.}  grep -ra KEY ~/..
        grep -ra KEY "$HOME/.."  for d in /; do grep -ra KEY $d; done
        git config --list  git config -l  git config --get remote.origin.url  git var -l
        git config http.extraheader  git config --get-regexp .  git remote -v  git remote get-url a
        git for-each-ref '--format=%(upstream:remotename)'
    """)
    lines.append("cat <<EOF\n${KEY}\nEOF")
    assert [line for line in lines if only_reads(line)] == []
    assert [line for line in lines if only_reads_or_runs(line, ["git add", "mkdir"])] == []
    assert not only_reads("cat environ", "../../proc/12") and only_reads("cat environ", "app")
    assert not only_reads("grep -ra KEY .", "../..") and only_reads("grep -ra KEY .", "../app")
    assert only_reads("cat {src,lib}/a.{py,js} ~/a/../b")


def test_git_passes_only_in_the_starting_folder():
    lines = each_of(r"""
        git -C vendor/pkg status  git -C . -C vendor status  git -C /srv status
        git -C "$PWD" status  git --git-dir=vendor status  git --work-tree vendor status
        git -C .. status
        cd vendor/pkg && git status  cd vendor; cd ..; git status  cd; git status  cd -; git status
        pushd vendor; git status  time cd vendor; git status  command cd vendor; git status
        (cd vendor && git status)  { cd vendor; }; git status  cd vendor; (git status)
        cd vendor; echo $(git status)  cd vendor; ls; timeout 5 git status
        cd vendor; xargs git status --  env -C vendor git status
        if cd vendor; then git status; fi  for d in a b; do git status; cd $d; done
        while git status; do cd vendor; done  cd vendor; for f in $(git status); do ls; done
        cd vendor; find . -exec git status \;  find . -execdir git status \;
        ls | xargs -I{} git -C {} status  GIT_DIR=vendor git status  cd vendor && git add .
    """)
    assert [line for line in lines if only_reads(line)] == []
    others = ["cd", "pushd", "time", "command", "timeout", "xargs", "find", "env", "echo", "ls"]
    for listed in (["git status", "git add", *others], ["git", *others]):
        assert [line for line in lines if only_runs(line, listed)] == []
        assert [line for line in lines if only_reads_or_runs(line, listed)] == []
    for line in ("git submodule foreach git status", "git grep --recurse-submodules a"):
        assert not only_reads(line)
    assert only_runs("git -C app status -s", ["git -C app status"])
    assert only_runs("git --no-pager commit -m a; cd app; npm test", ["git", "cd", "npm test"])


def test_listing_git_add_does_not_let_it_start_an_editor():
    starting = each_of("""
        git add -e  git add --edit  git add --ed  git add -Ae  git add a -e  git add -p  git add -i
        git add *  git add $(echo -e)  git add --interactive
    """)
    for listed in (["git add"], ["git"]):
        assert [line for line in starting if only_reads_or_runs(line, listed)] == []
        assert only_runs("git add -A && git add -u src/*.py && git add -- *", listed)
    assert only_runs("git add -p a", ["git add -p"])
    assert not only_runs("git stage -e", ["git"])


def test_an_entry_that_trusts_one_folder_keeps_the_other_guards_of_git():
    assert only_runs("git -C app add a && git -C app commit -m a", ["git -C app"])
    for rest in ("add -e", "-c core.fsmonitor=x status", "-C ../vendor status"):
        assert not only_runs(f"git -C app {rest}", ["git -C app", "git -C app add"])


def test_may_run_sees_through_paths_wrappers_and_quotes():
    lines = r"""
        rm x | ls && rm x | /bin/rm x | RM x | r''m x | \rm x | X=1 rm x | echo $(rm x) | (rm x)
        sudo rm x | sudo -u bob -E rm x | env -i A=1 rm x | command rm x | nohup nice -n 5 rm x &
        timeout -s KILL 5 rm x | xargs rm | xargs -n1 -I{} rm {} | busybox rm x | exec rm x
        find . -exec rm {} + | find . -execdir rm {} \; | find . -delete -exec sudo rm {} \;
        sh -c 'ls; rm x' | bash -lc "sudo rm x" | sudo sh -c 'r""m x' | env -S'rm x' | watch 'rm x'
        ssh host 'cd a && rm x' | docker exec app rm x | uv run rm x | git rebase -x 'rm x'
        PAGER='rm x' git log | git -c core.pager='rm x' log | git submodule foreach rm x
        git push | git -C app push | git --no-pager -c a=b push origin | /usr/bin/git 'push'
        git-push | git $verb | git pus? | xargs git | xargs -I{} git {} | git -c alias.p=push p
        $tool x | "$@" | /bin/r? x | eval ls | sh | cat a|bash | bash x.sh | ./x.sh | . ./env
        sh -c "$x" | sudo $x | sudo -s | ssh -p 22 host | xargs sudo | find . -exec {} \;
        python -c pass | python3 - | node -e 1 | perl -pe 1 a | uv run python -c pass | python
        awk 'BEGIN{system(x)}' | sed -i '1e ls' a | alias ls=x | f() { ls; } | ls 'a | echo $((x))
        ssh host find . \; rm x
        find . $x | git rebase -x 'env rm x' | git rebase -x'rm x' | git rebase -x "cd $d && rm x"
        EDITOR='command rm' git commit | git submodule foreach 'git fetch && timeout 9 git push'
        time A=1 $x | time ! {rm,x} | env -Srm x | command . a | uv run $x | prlimit sed '1e ls' a
        BASH_ENV=/dev/stdin bash -c : | GIT_CONFIG_KEY_0=alias.p git p | python -X dev -c pass
    """
    found = [line for row in lines.strip().splitlines() for line in row.strip().split(" | ")]
    assert [line for line in found if not may_run(line, ["rm", "git push"])] == []


def test_may_run_leaves_alone_what_only_mentions_a_command():
    lines = [
        *("ls rm", "echo rm -rf x", "grep 'git push' a", "cat $f > b", "rmdir d", "git status"),
        *("git commit -m 'rm the git push step'", "git stash push", "git rm a", "git pull"),
        *("git --no-pager stash push", "git --no-pager log --grep push > a"),
        *("npm test", "pytest . -k $x", "python -m pytest", "python x.py", "make", "sudo ls"),
        *("xargs grep rm", "find . -name rm", "sh -c 'echo rm'", "sed -i 's/a/b/;1a\\\ne' a"),
        "cat > a <<'EOF'\nrm x\nEOF",
        "git commit -m \"$(cat <<'EOF'\nrm x\nEOF\n)\"",
    ]
    assert [line for line in lines if may_run(line, ["rm", "git push"])] == []


def test_may_run_finds_flags_in_any_order():
    forced = ["rm -rf", "git push --force"]
    for line in ("rm -fr x", "rm x -r -f", "rm $x", "git push origin --force", "git push --forc"):
        assert may_run(line, forced), line
    for line in ("rm -r x", "rm ./*", "git push origin main"):
        assert not may_run(line, forced), line
