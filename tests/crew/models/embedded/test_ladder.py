import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from crew.models.embedded.weights import capacity, find, ladder, obtain, progress
from crew.protocols.errors import CrewError
from tests.support.hub import model_files, safetensors, save, serving, tensors

pytest.importorskip("xllamacpp")

BEST, SECOND, THIRD, _, LAST = ladder.LADDER


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as server:
        server.repos[LAST] = model_files() | {"onnx/model.onnx": b"x"}
        yield server


def offer(hub, *names):
    for name in names:
        if name.endswith(".gguf"):
            repo, _, file = name.rpartition("/")
            hub.repos[repo] = {file: b"GGUF"}
        else:
            hub.repos[name] = model_files()


def fetched(hub, file):
    return sum(line.startswith("GET") and line.endswith(file) for line in hub.asked)


def test_the_best_model_is_downloaded_once_and_then_needs_no_network(hub, capsys):
    offer(hub, BEST)
    said = []
    assert obtain("local:", said.append) == f"local:{BEST}"
    assert find(BEST).path.read_bytes() == b"GGUF"
    hub.asked.clear()
    assert obtain("local:", said.append) == f"local:{BEST}"
    assert (len(said), hub.asked, capsys.readouterr().out) == (1, [], "")


def test_the_second_model_is_kept_until_the_best_is_asked_for(hub):
    offer(hub, SECOND)
    said = []
    assert obtain("local:", said.append) == f"local:{SECOND}"
    assert any(line.endswith(f"--model local:{BEST}") for line in said)
    offer(hub, BEST)
    hub.asked.clear()
    assert (obtain("local:", print), hub.asked) == (f"local:{SECOND}", [])
    assert obtain(f"local:{BEST}", print) == obtain("local:", print) == f"local:{BEST}"


def test_a_lesser_model_gives_way_when_a_good_one_can_be_had(hub):
    assert obtain("local:", print) == f"local:{LAST}"
    offer(hub, SECOND)
    assert obtain("local:", print) == f"local:{SECOND}"


def test_models_that_the_hub_refuses_are_named_on_the_way_down(hub):
    said = []
    assert obtain("local:", said.append) == f"local:{LAST}"
    assert sum("403" in line for line in said) == 4
    assert "Stepping down to SmolLM2-135M-Instruct" in said[-2] and "fixed rules" in said[-1]
    assert not any("onnx" in line for line in hub.asked)


@pytest.mark.parametrize(("free", "chosen"), [(5e9, SECOND), (3e9, THIRD), (1e9, LAST)])
def test_a_model_that_does_not_fit_is_not_downloaded(hub, monkeypatch, free, chosen):
    offer(hub, *ladder.LADDER)
    monkeypatch.setattr(capacity, "free_memory", lambda: free)
    said = []
    assert obtain("local:", said.append) == f"local:{chosen}"
    assert "needs about 5.3 GB of memory" in said[0]
    assert [model for model in ladder.LADDER if find(model)] == [chosen]


def test_the_disk_must_hold_the_download_and_its_conversion_together(hub, monkeypatch):
    offer(hub, SECOND, THIRD)
    free = len(hub.repos[SECOND]["model.safetensors"]) + 1
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    said = []
    assert obtain("local:", said.append) == f"local:{THIRD}"
    assert "of disk" in said[1] and "HF_HOME" in said[1]
    assert not fetched(hub, "model.safetensors")


def test_a_named_model_that_cannot_be_had_steps_down_and_never_up(hub):
    offer(hub, BEST)
    assert obtain(f"local:{THIRD}", print) == f"local:{LAST}"
    assert obtain("local:no/such", print) == f"local:{BEST}"


def test_with_the_hub_away_a_cached_model_serves(hub):
    obtain(f"local:{LAST}", print)
    hub.shutdown()
    hub.server_close()
    said = []
    assert obtain("local:", said.append) == f"local:{LAST}"
    assert sum("cannot be reached" in line for line in said) == 1


def test_an_interrupted_download_is_not_taken_for_a_model_and_goes_on(hub):
    files, arrays = hub.repos[LAST], tensors()
    norm = {"model.norm.weight": arrays.pop("model.norm.weight")}
    del files["model.safetensors"]
    files["model-1.safetensors"], files["model-2.safetensors"] = safetensors(arrays), safetensors(norm)
    files["model.safetensors.index.json"] = b'{"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}'
    hub.refused.add("model-2.safetensors")
    with pytest.raises(CrewError, match="No embedded model can be used"):
        obtain("local:", print)
    assert find(LAST) is None
    hub.refused.clear()
    assert obtain("local:", print) == f"local:{LAST}"
    assert find(LAST).path.suffix == ".gguf" and fetched(hub, "model-1.safetensors") == 1


def test_two_runs_at_once_download_once(hub):
    waiting = threading.Event()

    def say(line):
        if line.startswith("Waiting"):
            waiting.set()
        elif line.startswith("Downloading"):
            assert waiting.wait(30)

    with ThreadPoolExecutor() as pool:
        assert set(pool.map(obtain, [f"local:{LAST}"] * 2, [say] * 2)) == {f"local:{LAST}"}
    assert fetched(hub, "model.safetensors") == 1


def test_a_converted_model_outlasts_its_safetensors(hub, tmp_path):
    obtain(f"local:{LAST}", print)
    weights = find(LAST)
    shutil.rmtree(tmp_path / "cache")
    hub.asked.clear()
    assert (obtain(f"local:{LAST}", print), find(LAST), hub.asked) == (f"local:{LAST}", weights, [])


@pytest.mark.parametrize(
    ("name", "files", "chosen"),
    [
        ("some/model", ["m-Q2_K.gguf", "m-Q4_K_M.gguf", "mmproj-Q4_K_M.gguf"], "m-Q4_K_M.gguf"),
        ("some/model", ["m-Q2_K.gguf"], "m-Q2_K.gguf"),
        ("some/model/m-Q2_K.gguf", ["m-Q2_K.gguf", "m-Q4_K_M.gguf"], "m-Q2_K.gguf"),
        ("some/model/small/m.gguf", ["small/m.gguf"], "m.gguf"),
    ],
)
def test_a_name_on_the_hub_gives_one_gguf_file(hub, name, files, chosen):
    hub.repos["some/model"] = dict.fromkeys(files, b"GGUF")
    assert obtain(f"local:{name}", print) == f"local:{name}"
    assert find(name).path.name == chosen


def test_a_repository_that_cannot_be_converted_is_left_for_mistralrs(hub, monkeypatch):
    pytest.importorskip("mistralrs")
    hub.repos["some/model"] = model_files() | {"config.json": b'{"model_type": "gemma"}'}
    with monkeypatch.context() as patch, pytest.raises(CrewError, match=r"gemma.*mistralrs"):
        patch.setitem(sys.modules, "mistralrs", None)
        obtain("local:some/model", print)
    assert not fetched(hub, "model.safetensors")
    assert obtain("local:some/model", print) == "local:some/model"
    assert find("some/model").path.is_dir()


@pytest.mark.parametrize("path", ["my model.gguf", "./packed", "~/packed/m.gguf", "packed/m.gguf", "plain"])
def test_a_path_is_made_absolute(hub, tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    save(tmp_path, {"my model.gguf": b"GGUF"})
    save(tmp_path / "packed", {"m.gguf": b"GGUF"})
    save(tmp_path / "plain", model_files())
    name = obtain(f"local:{path}", print)
    assert name == f"local:{tmp_path / path.removeprefix('~/')}"
    assert (find(name.removeprefix("local:")).path.suffix, hub.asked) == (".gguf", [])


@pytest.mark.parametrize("path", ["./absent.gguf", "models/absent.gguf", "..", "notes.txt"])
def test_a_path_with_no_model_is_an_error(hub, tmp_path, monkeypatch, path):
    monkeypatch.chdir(save(tmp_path / "here", {"notes.txt": b"Not a model."}))
    with pytest.raises(CrewError, match="There is no model at"):
        obtain(f"local:{path}", print)
    assert hub.asked == []


def test_without_the_engine_the_error_names_it(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(CrewError, match="xllamacpp"):
        obtain("local:", print)


def test_without_a_terminal_progress_comes_as_lines(monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.01)
    seen = threading.Event()
    with progress.progress("Converting", 2e9, lambda line: line == "Converting: 25% of 2.0 GB" and seen.set()) as count:
        count(5e8)
        assert seen.wait(30)
