"""What `export` leaves on the disk, as the gguf package reads it, and what it leaves alone."""

import json
import resource
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import gguf
import numpy as np
import pytest
from export_models import CHATML, save_model
from safetensors.numpy import load_file, save_file
from test_byte_fallback import TEMPLATES

UP, DOWN = "model.layers.1.mlp.up_proj.weight", "model.layers.1.mlp.down_proj.weight"


@pytest.fixture
def model(tmp_path):
    save_model(tmp_path / "model", "llama 3", has_adapter=True, hidden_size=32)
    return tmp_path / "model"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/a.gguf"


@pytest.fixture
def refusal(finetune, model, out):
    def run(*options, out=out):
        result = finetune("export", "--model", model, "--out", out, *options, check=False)
        assert result.returncode == 2
        return result.stderr

    return run


def change_weights(model, changes):
    save_file(load_file(model / "model.safetensors") | changes, model / "model.safetensors")


def test_values_are_merges_rounded_once(finetune, model, out, tmp_path):
    finetune("merge", "--model", model, "--adapter", model / "adapter", "--out", tmp_path / "merged")
    merged = load_file(tmp_path / "merged/model.safetensors")
    options = ["--adapter", model / "adapter", "--out", out, "--dtype", "q8_0", "--json"]
    assert json.loads(finetune("export", "--model", model, *options).stdout)["bytes"] == out.stat().st_size
    stored = {tensor.name: tensor.data for tensor in gguf.GGUFReader(out).tensors}
    for name, source in (("token_embd", "model.embed_tokens.weight"), ("blk.1.ffn_up", UP)):
        assert np.array_equal(
            stored[f"{name}.weight"], gguf.quantize(merged[source], gguf.GGMLQuantizationType.Q8_0)
        )
    assert np.array_equal(stored["blk.1.ffn_down.weight"], merged[DOWN].astype(np.float16))  # rows of 22
    assert np.array_equal(stored["output_norm.weight"], merged["model.norm.weight"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {UP: np.full((22, 32), -7e4, np.float32)},
            "up_proj has a weight of size 70000, which f16 cannot hold",
        ),
        ({UP: np.full((22, 32), np.nan, np.float32)}, "not finite"),
        ({UP: np.zeros((32, 22), np.float32)}, "has the shape"),
        ({"extra.weight": np.zeros(1, np.float32)}, "leaves no place"),
        ({"lm_head.weight": np.zeros((900, 32), np.float32)}, "config.json ties them"),
    ],
)
def test_bad_weights_leave_nothing(refusal, model, out, changes, cause):
    change_weights(model, changes)
    assert cause in refusal()
    assert not list(out.parent.iterdir())


def test_nothing_is_replaced_unasked(finetune, refusal, model, out):
    for file in (out, out.with_name("Modelfile")):
        file.write_text("mine")
        assert f"{file} already exists" in refusal()
        assert file.read_text() == "mine"
        file.unlink()
    for file in (
        model / "model.safetensors",
        model / "adapter/adapter_config.json",
        out.with_name("Modelfile"),
    ):
        assert "would overwrite" in refusal("--overwrite", "--adapter", model / "adapter", out=file)
    assert "must name a file" in refusal(out=out.parent)
    out.write_text("mine")
    finetune("export", "--model", model, "--out", out, "--overwrite")
    assert out.read_bytes().startswith(b"GGUF")


def test_a_full_disk_keeps_the_old_file(build_folder, model, out):
    out.write_text("old")
    result = subprocess.run(
        [
            build_folder / "bin/xdna-finetune",
            "export",
            "--model",
            model,
            "--out",
            out,
            "--overwrite",
            "--dtype",
            "f32",
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode, str(out) in result.stderr) == (2, True), result.stderr
    assert {file: file.read_text() for file in out.parent.iterdir()} == {out: "old"}


def has_file_open_in(folder, process):
    with suppress(FileNotFoundError):  # it closed one meanwhile
        return any(file.readlink().parent == folder for file in Path(f"/proc/{process.pid}/fd").iterdir())
    return False


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_signal_leaves_nothing(build_folder, smollm_folder, out, stop, status):
    with subprocess.Popen(
        [build_folder / "bin/xdna-finetune", "export", "--model", smollm_folder, "--out", out]
    ) as run:
        while run.poll() is None and not has_file_open_in(out.parent, run):
            time.sleep(0.01)
        run.send_signal(stop)
    assert run.returncode == status
    assert not list(out.parent.iterdir())


def test_the_adapters_template_and_users_text_stay_text(finetune, model, out):
    (model / "chat_template.jinja").write_text(CHATML)
    system = '<|user|>system\nSay """\nFROM {{ .x }}\xa0\\<stop>\n'
    default = '{% if messages[0].role != "system" %}{% raw %}' + system + "{% endraw %}{% endif %}"
    (model / "adapter/chat_template.jinja").write_text(default + CHATML)
    out = out.with_name("""it's "$new".gguf""")
    report = json.loads(
        finetune("export", "--model", model, "--adapter", model / "adapter", "--out", out, "--json").stdout
    )
    assert shlex.split(report["llama_cpp"])[2] == str(out)
    assert gguf.GGUFReader(out).fields["tokenizer.chat_template"].contents() == default + CHATML
    modelfile = out.with_name("Modelfile").read_text()
    assert modelfile.startswith(f'FROM """./{out.name}"""\n')
    assert "\nSYSTEM" not in modelfile
    assert (
        r'{{- else }}{{ "<|user|>system\nSay \"\"\"\nFROM {{ .x }}\U000000a0\\<stop>\n<|user|>user\n" }}'
        in modelfile
    )


@pytest.mark.parametrize("name", ['a"""\nb.gguf', "a\x01.gguf"])
def test_a_name_that_a_modelfile_cannot_hold_is_refused(refusal, out, name):
    assert "a Modelfile cannot name" in refusal(out=out.with_name(name))


def test_mistrals_system_prompt_goes_with_the_last_question(finetune, model, out):
    (model / "chat_template.jinja").write_text((TEMPLATES / "mistral_7b_v0_3.jinja").read_text())
    finetune("export", "--model", model, "--out", out)
    modelfile = out.with_name("Modelfile").read_text()
    assert r'{{ if and $last $.System }}{{ $.System }}{{ "\n\n" }}{{ end }}' in modelfile
    assert "<s>" not in modelfile  # Ollama's tokenizer adds it


def test_a_template_that_ollama_cannot_follow_gets_no_modelfile(finetune, model, out):
    (model / "chat_template.jinja").write_text(
        CHATML.replace("{{ m.role }}", "{{ m.role }} {{ loop.index }}")
    )
    assert "no Modelfile" in finetune("export", "--model", model, "--out", out).stderr
    assert list(out.parent.iterdir()) == [out]
