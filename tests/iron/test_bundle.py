"""Manifests in, sealed manifests out."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

import jsonschema
import pytest
from iron_stand_in import ROOT, fused_manifest, manifest, write, write_fused_kernel

PROGRAM = Path(os.environ.get("XDNA_GEMM_BUILD_DIR", ROOT / "build")).absolute() / "bin/xdna-gemm"


def check_sealed(iron, original):
    sealed = iron.sealed()
    jsonschema.validate(sealed, json.loads((ROOT / "manifests/manifest.schema.json").read_text()))
    named = {"manifest.json"}
    for family, unbuilt in zip(sealed["families"], original["families"], strict=True):
        launches = {tuple(launch["problem"]) for p in unbuilt["problems"] for launch in p["launches"]}
        assert sorted(tuple(build["launch"]) for build in family["builds"]) == sorted(launches)
        for build in family["builds"]:
            assert [iron.note(build["stream"])[axis] for axis in "MKN"] == build["launch"]
            for artefact in (build["stream"], build.get("xclbin") or family["xclbin"]):
                contents = (iron.out / artefact["file"]).read_bytes()
                assert hashlib.sha256(contents).hexdigest() == artefact["sha256"]
                named.add(artefact["file"])
        for field in ("xclbin", "builds", "rearms_barrier"):
            family.pop(field, None)
            unbuilt.pop(field, None)
    assert {path.name for path in iron.out.iterdir()} == named
    sealed["toolchain"]["version"] = None
    assert sealed == original


@pytest.mark.parametrize("device", ["npu1", "npu2"])
def test_gpt2_is_sealed(iron, device):
    path = ROOT / f"manifests/gpt2-{device}.json"
    iron.build(path)
    check_sealed(iron, json.loads(path.read_text()))
    assert len(list(iron.out.glob("*.xclbin"))) == 1


def test_the_fused_gpt2_is_sealed(iron):
    path = ROOT / "manifests/gpt2-npu2-bfp16.json"
    iron.build(path, "--kernel", write_fused_kernel(iron.folder / "kernel"))
    check_sealed(iron, json.loads(path.read_text()))


@pytest.mark.parametrize("toolchain", ["builtin", "whole_array"])
def test_two_families_are_sealed(iron, toolchain):
    shapes = ["1x768x768", "700x100x300", "256x50304x256"]
    subprocess.run(
        [PROGRAM, "manifest", *shapes, "--narrow", "--toolchain", toolchain, "-o", iron.out], check=True
    )
    original = iron.sealed()
    assert len(original["families"]) == 2
    iron.build(iron.out, "--checkout", iron.root)
    check_sealed(iron, original)


def test_builtin_rebuilds_a_stored_bundle_that_names_iron(iron):
    stored = ROOT / "tests/manifest/version1/manifest.json"
    original = json.loads(stored.read_text())
    assert original["toolchain"]["name"] == "iron"
    assert "builtin builds this manifest" in iron.build(stored, "-o", iron.out, "--checkout", "IRON").stdout
    assert {call[0] for call in iron.calls} == {"designs.plain", "clang++", "aiecc"}
    assert iron.sealed()["families"][0]["rearms_barrier"] is True
    check_sealed(iron, original | {"toolchain": {"name": "builtin", "version": None}})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (manifest(version=3), "version is 3, but for this release of xdna-gemm must be 1 or 2"),
        (manifest(version=2), 'design has no field "dataflow"'),
        (manifest(design={"dataflow": "fused"}), 'unknown field "dataflow"'),
        (fused_manifest(dataflow="systolic"), 'dataflow is "systolic", but must be "plain" or "fused"'),
        (
            fused_manifest() | {"format": "bf16"},
            'format is "bf16", but for the fused dataflow must be "bfp16"',
        ),
        (fused_manifest(tile=[64, 64, 64]), "for the fused dataflow must be [64, 128, 64]"),
        (fused_manifest(columns=2), "for the fused dataflow must be 4 or 8"),
        (fused_manifest("whole_array"), "its dataflow is fused; use the toolchain builtin"),
        (manifest(format="bfp16"), 'format is "bfp16", but on npu1 must be "bf16"'),
        (manifest(toolchain="iron", device="npu2", format="bfp16", rounding="floor"), "rounding is floor"),
        (manifest(format="f32"), 'format is "f32"'),
        (manifest(design={"columns": 8}), "families[0].design.columns is 8, but on npu1"),
        (manifest(design={"c_buffers": True}), "c_buffers is true"),
        (manifest(design={"c_layout": "col"}), 'unknown field "c_layout"'),
        (manifest(design={"tile": [64, 0, 32]}), "tile must be three whole numbers"),
        (manifest(design={"tile": [128, 64, 32]}), "no multiple of the design's block, 512x64x128"),
        (manifest(toolchain="vitis"), 'toolchain.name is "vitis"'),
        (manifest(families=[]), "families must be a list that is not empty"),
        (manifest(families=[3]), 'families[0] has no field "name"'),
        ({"n_embd": 768}, 'has no field "version"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_manifest_is_refused_by_name(iron, source, message):
    assert message in iron.refusal(source)


def test_a_file_that_is_no_manifest_is_refused(iron):
    assert "absent.json" in iron.refusal("absent.json")
    assert "is not JSON" in iron.refusal(write(iron.folder / "cut.json", '{"version": 1,'))
    assert "is not JSON" in iron.refusal(write(iron.folder / "deep.json", "[" * 100_000))
    with (iron.folder / "huge.json").open("wb") as file:
        file.truncate(17 << 20)
    assert "larger than 16 MiB" in iron.refusal("huge.json")


def test_a_manifest_saved_by_another_program_gives_the_same_bundle(iron):
    iron.build(manifest())
    clean = iron.sealed()
    path = iron.folder / "notepad.json"
    saved = manifest(version=1.0, design={"tile": [64.0, 64.0, 32.0], "columns": 4.0})
    path.write_text(json.dumps(saved, indent=1), encoding="utf-8-sig", newline="\r\n")
    iron.build(path)
    assert iron.sealed() == clean


def test_make_keeps_odd_paths_as_text(iron):
    odd = iron.folder / 'it\'s "$(shell false)" `true` $HOME [a] *'
    source = write(odd / "a b.json", json.dumps(manifest([(512, 64, 128)], "whole_array")))
    checkout = odd / "clone"
    checkout.symlink_to(iron.root)
    variables = [f"MANIFEST={source}", f"BUNDLE={odd}/out", f"CHECKOUT={checkout}"]
    iron.run(["make", "-C", ROOT, "bundle", *variables])
    assert len(list((odd / "out").iterdir())) == 3
    iron.run(["make", "-C", ROOT, "bundle", *variables])
    assert iron.calls == []
    assert "MANIFEST=" in iron.run(["make", "-C", ROOT, "bundle"], status=2).stderr
