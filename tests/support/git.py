"""Real git repositories, as a user leaves them."""

import os
import subprocess

GIT = "git -c user.name=A -c user.email=a@example.com -c protocol.file.allow=always"
# Makes `git` in a shell line carry a name, whatever the machine's settings.
PRELUDE = f'git() {{ command {GIT} "$@"; }}; '

_LIVED_IN = """
git init -qb main ../library && (cd ../library && echo 1 > part && git add . && git commit -qm One &&
    echo 2 > part && git commit -qam Two)
git init -qb harbour; printf '.env\\n*.db\\n' > .gitignore; mkdir src; echo 1 > src/app; echo 1 > notes
git add .; git commit -qm Keel; git switch -qc spike; echo 2 > notes; git commit -qam Ferry; git switch -q harbour
git submodule add -q "$PWD/../library" lib; echo 3 > notes; git commit -qam Library; git tag -am One v1; git gc -q
echo 4 > src/app; git commit -qam Mast; echo a > notes; git stash -qm older; echo b > notes; git stash -qm newer
echo staged > src/app; git add src; echo unstaged > src/app; echo mine > untracked; echo A=1 > .env; echo 1 > src/a.db
echo edited > lib/part
"""
_STATE = """
for folder in . lib; do (cd $folder; git fsck --connectivity-only --no-dangling; git for-each-ref
    git rev-parse HEAD --symbolic-full-name HEAD; git ls-files --stage; git stash list --format='%H %gs'
    ls $(git rev-parse --git-dir) | grep -E 'MERGE_HEAD|rebase-' || true); done
"""


def sh(folder, lines):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    ran = subprocess.run(["sh", "-ec", PRELUDE + lines], cwd=folder, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.strip()


def live_in(folder):
    """Packed and loose objects, a side branch, a tag, a stash, a submodule, ignored files and uncommitted work."""
    sh(folder, _LIVED_IN)


def git_state(folder):
    """The refs, HEAD, the index and the stash, of the repository and its submodule, both of which must be sound."""
    return sh(folder, _STATE)
