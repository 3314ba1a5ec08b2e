import sys
from functools import cache

import pytest

from crew.protocols.errors import CrewError
from crew.sandbox import Confinement, bubblewrap, choice, choose_sandbox, landlock_exec
from crew.sandbox.seatbelt import profile_options
from crew.sandbox.trial import try_command
from crew.sandbox.view import view_of

linux = pytest.mark.skipif(sys.platform != "linux", reason="Linux kinds")


@pytest.fixture
def broken_bubblewrap(put, monkeypatch):
    program = put("bwrap", "#!/bin/sh\necho bwrap: setting up uid map: Permission denied; exit 1", 0o755)
    monkeypatch.setattr(bubblewrap, "system_program", lambda name: str(program))
    monkeypatch.setattr(choice, "_try", cache(choice._try.__wrapped__))


def test_an_unknown_kind_names_the_nearest():
    with pytest.raises(CrewError, match="Did you mean 'landlock'"):
        choose_sandbox("landlok")


@linux
@pytest.mark.anyio
async def test_auto_steps_down_to_landlock_once(oldest_landlock, broken_bubblewrap):
    assert choose_sandbox("auto").name == "landlock"
    assert choose_sandbox("auto") is choose_sandbox("landlock")


@linux
def test_with_no_sandbox_the_causes_and_the_way_out_are_given(broken_bubblewrap, monkeypatch):
    monkeypatch.setattr(landlock_exec, "kernel_abi", lambda: 2)
    with pytest.raises(CrewError, match=r"uid map.*Linux 6\.2.*sudo sysctl.*kind: none"):
        choose_sandbox("auto")


@linux
def test_an_older_kernel_is_not_accepted_silently(oldest_landlock, broken_bubblewrap, monkeypatch, caplog):
    monkeypatch.setattr(landlock_exec, "kernel_abi", lambda: 3)
    choose_sandbox("auto")
    assert "signalling" in caplog.text


def test_the_macos_profile_takes_paths_as_parameters_and_hides_last(root, tmp_path, put):
    hidden = put('work/") (allow default')
    *parameters, _, profile = profile_options(view_of(Confinement(root, hidden=(hidden,)), tmp_path / "scratch"))
    name, path = parameters[-1].split("=", 1)
    assert path == str(hidden) and profile.endswith(f'(deny file-read-data file-write* (subpath (param "{name}")))')
    assert "allow default" not in profile and "network" not in profile


@linux
def test_with_no_namespaces_a_hidden_file_is_refused_with_the_command_that_allows_it(
    oldest_landlock, broken_bubblewrap, root, put
):
    sandbox = choose_sandbox("auto")
    sandbox.can_mount = False
    try_command(sandbox, "true", Confinement(root))
    with pytest.raises(CrewError, match=r"\.env.*sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"):
        try_command(sandbox, "true", Confinement(root, hidden=(put("work/.env"),)))
