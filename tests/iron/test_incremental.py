"""What is rebuilt, and what a stopped build leaves."""

import json
import shlex
import shutil
import signal

import pytest
from iron_stand_in import edit, manifest, snapshot, write

# For manifest(): three for the xclbin, and two for each of two streams.
ALL_CALLS = 7


def test_a_second_build_does_nothing(iron):
    iron.build(manifest())
    before = snapshot(iron.out)
    assert (len(iron.calls), len(before)) == (ALL_CALLS, 4)
    for source in (manifest(), iron.out, iron.out / "manifest.json"):
        iron.build(source)
        assert iron.calls == [] and snapshot(iron.out) == before
    assert list((iron.folder / "tmp").iterdir()) == []


def test_a_new_launch_costs_one_stream(iron):
    iron.build(manifest())
    iron.build(manifest([(512, 128, 256), (256, 256, 256)]))
    assert [call[0] for call in iron.calls] == ["designs.plain", "aiecc"]
    assert [build["launch"] for build in iron.sealed()["families"][0]["builds"]] == [
        [512, 128, 256],
        [256] * 3,
    ]


def test_designs_share_a_folder_and_never_a_name(iron):
    launch = [(256, 64, 128)]
    npu2 = {"device": "npu2"}
    variants = [{}, npu2, npu2 | {"format": "bfp16"}]
    variants += [{"design": d} for d in ({"b_layout": "row"}, {"c_buffers": 1}, {"columns": 2})]
    for count, fields in enumerate(variants, 1):
        iron.build(manifest(launch, **fields))
        assert (len(iron.calls), len(snapshot(iron.out))) == (5, 2 * count + 1)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("site/mlir_aie/include/aie_kernels/aie2/mm.cc", "DIM_M DIM_K", "DIM_K DIM_M"),
        ("site/mlir_aie/bin/aiecc", "Installed", "installed"),
        ("site/llvm-aie/bin/clang++", "Installed", "installed"),
        ("site/mlir_aie-1.0.dist-info/METADATA", "1.0", "1.1"),
    ],
)
def test_a_changed_source_or_compiler_rebuilds(iron, file, old, new):
    iron.build(manifest())
    version = iron.sealed()["toolchain"]["version"]
    assert version.startswith("mlir_aie 1.0, llvm-aie 21.0, files ")
    edit(iron.root / file, old, new)
    iron.build(manifest())
    assert len(iron.calls) == ALL_CALLS and iron.sealed()["toolchain"]["version"] != version


def test_a_damaged_or_missing_file_is_rebuilt_and_never_sealed(iron):
    iron.build(manifest())
    family = iron.sealed()["families"][0]
    (iron.out / family["xclbin"]["file"]).write_bytes(b"xclbin2\0damaged")
    (iron.out / family["builds"][1]["stream"]["file"]).unlink()
    iron.build(manifest())
    assert len(iron.calls) == 5
    assert iron.note(iron.sealed()["families"][0]["xclbin"])["device"] == "npu1"


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("fail", 1, "the array is full"),
        ("pretend", 1, "insts.bin is missing or malformed"),
        ("SIGINT", 130, "interrupted"),
        ("SIGTERM", 130, "interrupted"),
        ("SIGKILL", -signal.SIGKILL, ""),
    ],
)
def test_a_stopped_build_keeps_the_old_bundle_and_its_own_finished_work(iron, fault, status, message):
    iron.build(manifest())
    before = snapshot(iron.out)
    changed = manifest(design={"b_layout": "row"})
    assert message in iron.build(changed, fault=f"{fault} {ALL_CALLS}", status=status).stderr
    after = snapshot(iron.out)
    assert before.items() <= after.items()
    assert sorted(path.suffix for path in after.keys() - before.keys()) == [".bin", ".xclbin"]
    iron.build(changed)
    assert len(iron.calls) == 2 and iron.sealed()["families"][0]["design"]["b_layout"] == "row"


def test_a_junk_xclbin_is_not_stored_and_the_evidence_stays(iron):
    message = iron.build(manifest(), fault="pretend 3", status=1).stderr
    (kept,) = (iron.folder / "tmp").iterdir()
    assert "gemm.xclbin is missing or malformed" in message and str(kept) in message
    assert (kept / "designs/plain.py").exists() and snapshot(iron.out) == {}


def test_a_dry_run_prints_the_real_commands_and_writes_nothing(iron):
    printed = iron.build(manifest(), "--dry-run").stdout
    assert iron.calls == [] and not iron.out.exists()
    commands = [shlex.split(line) for line in printed.splitlines() if line.startswith("  ")]
    iron.build(manifest())
    for command, call in zip(commands, iron.calls, strict=True):
        assert command[-len(call)].endswith(call[0]) and command[1 - len(call) :] == call[1:]
    assert "would build" not in iron.build(manifest(), "--dry-run").stdout


def test_a_dry_run_needs_no_install(iron):
    shutil.rmtree(iron.root)
    result = iron.build(manifest(), "--dry-run")
    assert "placeholders" in result.stderr and result.stdout.count("MLIR_AIE/bin/aiecc") == 3


@pytest.mark.parametrize("text", ['{"name": "a web app"}', json.dumps(manifest())])
def test_only_an_earlier_build_is_replaced(iron, text):
    path = write(iron.out / "manifest.json", text)
    assert "would be lost" in iron.build(manifest(), status=2).stderr
    assert path.read_text() == text and iron.calls == []


def test_a_folder_is_built_in_place(iron):
    path = write(iron.folder / "mine/manifest.json", json.dumps(manifest()))
    iron.build(path.parent)
    assert json.loads(path.read_text())["toolchain"]["version"] and not iron.out.exists()
