"""Hub names, through the real huggingface_hub and a stand-in for the hub on the loopback."""

import hashlib
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "compatibility/stored"
CHATS = STORED / "chats.jsonl"
FIRST, SECOND = "1" * 40, "2" * 40


class Hub(ThreadingHTTPServer):
    """It has owner/model, at one commit or two, and the gated owner/gated."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        files = {path.name: path.read_bytes() for path in (STORED / "llama").iterdir()}
        files["pytorch_model.bin"] = b"a pickle"
        self.commits = {FIRST: files, SECOND: files | {"config.json": b"{}"}}
        self.main = FIRST
        self.downloads = set()


class Handler(BaseHTTPRequestHandler):
    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        _, name, action, revision, *file = (
            self.path.partition("?")[0].removeprefix("/api/models").split("/")[1:]
        )
        commit = self.server.main if revision == "main" else revision
        files = self.server.commits[commit]
        if name not in ("model", "gated"):
            self.reply(b"", 404, X_Error_Code="RepoNotFound")
        elif action == "revision":
            siblings = [{"rfilename": path} for path in files]
            self.reply(json.dumps({"id": f"owner/{name}", "sha": commit, "siblings": siblings}).encode())
        elif action == "tree":
            entries = [
                {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for path, data in files.items()
            ]
            self.reply(json.dumps(entries).encode())
        elif name == "gated":
            self.reply(b"", 401, X_Error_Code="GatedRepo")
        else:
            self.server.downloads.add(file[0])
            self.reply(files[file[0]], ETag=hashlib.sha1(files[file[0]]).hexdigest(), X_Repo_Commit=commit)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with Hub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for variable in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(variable, raising=False)
        yield server
        server.shutdown()


def test_planning_fetches_only_the_config(hub, build_folder):
    def plan(target):
        return subprocess.check_output([build_folder / "bin/xdna-gemm", "plan", target, "--json"])

    assert plan("owner/model") == plan(STORED / "llama")
    assert hub.downloads == {"config.json"}


def test_an_adapter_finds_the_commit_that_it_was_trained_on(hub, finetune, monkeypatch):
    def loss(*options):
        return json.loads(finetune("eval", "--data", CHATS, "--json", *options).stdout)["loss"]

    finetune("train", "--model=owner/model", "--data", CHATS, "--lora-rank=2", "--steps=1")
    assert "pytorch_model.bin" not in hub.downloads
    config = json.loads(Path("finetuned/adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("owner/model", FIRST)
    hub.main = SECOND
    expected = loss("--adapter=finetuned", "--model", STORED / "llama")
    assert loss("--adapter=finetuned", "--model=owner/model") == expected
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert loss("--adapter=finetuned") == expected


def test_a_folder_comes_before_the_hub(hub, finetune):
    Path("owner").mkdir()
    Path("owner/model").symlink_to(STORED / "llama")
    finetune("show", "--model=owner/model", "--data", CHATS)
    assert not hub.downloads


def test_each_failure_has_its_cause(hub, finetune):
    def refusal(name):
        result = finetune("show", "--model", name, "--data", CHATS, check=False)
        assert result.returncode == 2
        return result.stderr

    assert "is gated: accept its terms" in refusal("owner/gated")
    assert "check the spelling" in refusal("owner/modle")
    hub.shutdown()
    hub.server_close()
    assert "the network" in refusal("owner/model")
