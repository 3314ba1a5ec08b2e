import subprocess

import pytest

from crew.sandbox.git_settings import git_settings
from crew.workspace.ignores import walk
from crew.workspace.tree import Tree

pytestmark = pytest.mark.anyio


@pytest.fixture
def settings(tmp_path, root, put, monkeypatch):
    """Writes the global settings of a user who has a repository in `root`."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL"):
        monkeypatch.delenv(name, raising=False)
    subprocess.run(["git", "init", "-q", root], check=True)
    return lambda text: put("home/.config/git/config", "[user]\nname = Ann\nemail = ann@example.org\n" + text)


def set_locally(root, key, value):
    subprocess.run(["git", "config", key, value], cwd=root, check=True)


async def test_identity_ignores_attributes_and_filters_are_the_users(confined, settings, root, put):
    script = put("home/scripts/upper.sh", "#!/bin/sh\ntr a-z A-Z\n", 0o755)
    put("home/work.inc", "[user]\nemail = ann@work.example\n")
    put("home/.config/git/ignore", "*.swp\n")
    put("home/attributes", "*.up filter=Up.per\n")
    settings(
        f'[includeIf "gitdir:{root}/"]\npath = ~/work.inc\n[filter "Up.per"]\nclean = {script}\nrequired\n'
        "[core]\nautocrlf = input\nsafecrlf = false\nattributesFile = ~/attributes\n[init]\ndefaultBranch = trunk\n"
    )
    ran = await confined(
        r"echo a > a.up; printf 'b\r\n' > b; touch c.swp; git add .; git commit -qm x; git log --format=%ae;"
        "git ls-files; git show :a.up; git cat-file -s :b; git init -q ~/new; git -C ~/new branch --show-current"
    )
    assert ran.output.split() == ["ann@work.example", "a.up", "b", "A", "2", "trunk"]


async def test_signing_and_editors_do_not_stop_a_commit(confined, settings, root):
    settings("[commit]\ngpgSign = true\n[core]\npager = sleep 100\n")
    set_locally(root, "commit.gpgSign", "true")
    set_locally(root, "core.editor", "sleep 100;")
    ran = await confined("git commit -qm x --allow-empty; git commit -q --amend --allow-empty; git log --format=%s", 20)
    assert ran.output == "x\n"


async def test_no_credential_is_passed_on(confined, settings):
    settings(
        '[credential]\nhelper = "!echo password=hunter22"\n[http]\nextraHeader = Authorization: hunter22\n'
        '[url "https://hunter22@example.org/"]\ninsteadOf = https://example.org/\n[github]\ntoken = hunter22\n'
        '[alias]\nup = push https://me:hunter22@example.org/a\n[filter "lock"]\nclean = lock --password=hunter22\n'
    )
    ran = await confined("git config -l; env; echo '* filter=lock' > .gitattributes; git add .")
    assert "user.name=Ann" in ran.output and "hunter22" not in ran.output
    assert ran.exit_code != 0 and "filter 'lock' failed" in ran.output


def test_a_repository_cannot_name_a_file_to_pass_on(settings, root, put):
    settings("")
    set_locally(root, "core.excludesFile", str(put("home/private")))
    assert git_settings(root).files == {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_crew_ignores_what_git_does(settings, root, put, encoding):
    settings("[core]\nexcludesFile = ~/ignored\n")
    put("home/ignored", "*.swp")
    for name in ("a.swp", "kept.swp", "b.log", "c"):
        put(f"work/{name}")
    (root / ".gitignore").write_text("*.log\r\n!kept.swp\r\n", encoding)
    assert list(walk(Tree(root), "", lambda path: False)) == [".gitignore", "c", "kept.swp"]
