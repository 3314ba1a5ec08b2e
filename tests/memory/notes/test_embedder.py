import select
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from crew.memory.notes.embedder import DEFAULT_EMBEDDER, LocalEmbedder, _load_model
from crew.memory.notes.memory import Memory
from tests.support.embedders import hub_environment, missing, silent_hub

FACTS = ["Invoices use net thirty terms.", "The physician arrives on Tuesdays.", "Staging listens on port 8443."]
LOOKUPS = {
    "数据库什么时候备份": "数据库每天凌晨三点自动备份。",
    "猫": "办公室的猫叫小白。",
    "redis 端口": "缓存服务Redis使用6379端口。",
    "회의 언제": "주간 회의는 월요일 오전에 열립니다.",
    "비밀번호를 변경": "비밀번호는 석 달마다 변경해야 합니다.",
    "請求書の締め切り": "請求書は月末までに提出してください。",
    "ｻｰﾊﾞｰ": "サーバーは東京にあります。",
    "ПАРОЛЬ": "Пароль хранится в сейфе.",
    "बैठक": "बैठक सोमवार को है।",
    "cafe": "Le café ferme à midi.",
}
SEARCH = """
import sys, crew
from crew.memory.notes import model_files
model_files.SILENCE_SECONDS = float(sys.argv[3])
notes = crew.Memory(sys.argv[1])
notes.add(["The physician arrives on Tuesdays.", "Staging listens on port 8443."])
print(notes.search(sys.argv[2])[0].text)
"""


@pytest.fixture(scope="module")
def model_paths():
    files = LocalEmbedder(DEFAULT_EMBEDDER).files()
    while files.arriving:
        time.sleep(0.1)
    return [Path(path) for path in files.paths or pytest.skip(f"no default embedder: {files.problem}")]


def search_in_a_process(folder, query, env, silence=0.5):
    command = [sys.executable, "-c", SEARCH, folder, query, str(silence)]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True, timeout=120)


@pytest.mark.parametrize("with_model", [True, False])
def test_notes_in_other_scripts_are_found(tmp_path, request, with_model):
    if with_model:
        request.getfixturevalue("model_paths")
    with Memory(tmp_path, None if with_model else missing()) as memory:
        memory.add([*FACTS, *LOOKUPS.values()])
        assert {query: memory.search(query)[0].text for query in LOOKUPS} == LOOKUPS


def test_a_folder_model_finds_by_meaning_and_is_kept_but_a_mistyped_one_is_not(tmp_path, model_paths, caplog):
    (folder := tmp_path / "model").mkdir()
    for path in model_paths:
        shutil.copy(path, folder)
    with Memory(tmp_path, str(folder)) as memory:
        memory.add(FACTS)
        assert memory.search("doctor visit day")[0].text == FACTS[1]
    with Memory(tmp_path, str(tmp_path / "typo")) as memory:
        assert memory.search("invoice")[0].text == FACTS[0]
    (folder / model_paths[1].name).write_text("rubbish")
    _load_model.cache_clear()  # as in a new process
    with Memory(tmp_path) as memory:
        assert memory.search("invoice")[0].text == FACTS[0]
    assert "must be a folder" in caplog.messages[0]
    assert f"{folder}: its files cannot be loaded" in caplog.messages[1]


def test_a_cached_model_does_not_touch_the_network(tmp_path, model_paths):
    with silent_hub(cache=model_paths[0].parents[3]) as (env, hub):
        done = search_in_a_process(tmp_path, "doctor", env)
        assert not select.select([hub], [], [], 0)[0]
    assert (done.stdout.strip(), done.stderr) == (FACTS[1], "")


@pytest.mark.parametrize("offline", ["0", "1"])
def test_a_silent_or_switched_off_hub_leaves_keywords(tmp_path, offline):
    with silent_hub(cache=tmp_path / "cache") as (env, _):
        done = search_in_a_process(tmp_path, "port", env | {"HF_HUB_OFFLINE": offline})
    assert done.stdout.strip() == FACTS[2]
    assert done.stderr.count("by keyword") == 1


def test_a_model_is_downloaded_with_no_other_request(tmp_path, model_paths):
    files = {"tokenizer.json": model_paths[0].read_bytes(), "onnx/model.onnx": model_paths[1].read_bytes()}
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            body = files.get(self.path.partition("/resolve/")[2].partition("/")[2], b"")
            self.send_response(200 if body else 404)
            headers = {"X-Repo-Commit": "a" * 40, "ETag": f'"{len(body)}"', "Content-Length": len(body)}
            for name, value in (headers | ({} if body else {"X-Error-Code": "EntryNotFound"})).items():
                self.send_header(name, value)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever).start()
        try:
            done = search_in_a_process(tmp_path, "doctor", hub_environment(hub.socket, tmp_path / "cache"), silence=60)
        finally:
            hub.shutdown()
    assert (done.stdout.strip(), done.stderr) == (FACTS[1], "")
    assert all(path.startswith(f"/{DEFAULT_EMBEDDER}/resolve/") for path in asked)
