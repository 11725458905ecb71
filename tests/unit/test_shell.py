import shutil
import subprocess

import pytest

from sayso.policy.shell import may_run, only_reads, only_reads_or_runs, only_runs
from sayso.policy.shell.programs import READERS
from tests.support.shell_lines import CHANGES, CHANGES_HERE, READS

LISTED = ["git status", "npm test"]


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
