"""The published JSON Schema, read by an independent validator, against what xdna-gemm writes."""

import json
import subprocess
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "manifests/manifest.schema.json").read_bytes())
VALIDATOR = Draft202012Validator(SCHEMA)
FROZEN = ROOT / "tests/manifest/version1/manifest.json"
ABSENT = object()


def test_the_schema_is_one():
    Draft202012Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("path", [FROZEN, *sorted(ROOT.glob("manifests/gpt2-*.json"))])
def test_stored_manifests_are_valid(path):
    VALIDATOR.validate(json.loads(path.read_bytes()))


@pytest.mark.parametrize(
    "arguments",
    [
        "gpt2-xl --narrow",
        "--toolchain whole_array --narrow",
        "--format bfp16 --rounding floor --toolchain iron --columns 8 --b-layout row",
        "1x1x1 1x20000000x1 --tile 64x64x64 --c-buffers 1",  # a K too long for a bound
    ],
)
def test_generated_manifests_are_valid(build_folder, arguments):
    command = [build_folder / "bin/xdna-gemm", "manifest", *arguments.split()]
    VALIDATOR.validate(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))


def test_a_real_config_gives_the_shipped_manifest(build_folder, gpt2_folder):
    result = subprocess.run(
        [build_folder / "bin/xdna-gemm", "manifest", gpt2_folder], capture_output=True, check=True
    )
    assert result.stdout == (ROOT / "manifests/gpt2-npu1.json").read_bytes()


def test_whole_array_has_an_xclbin_for_each_launch_shape():
    manifest = json.loads(FROZEN.read_bytes())
    manifest["toolchain"]["name"] = "whole_array"
    family = manifest["families"][0]
    xclbin = family.pop("xclbin")
    for build in family["builds"]:
        assert not VALIDATOR.is_valid(manifest)
        build["xclbin"] = xclbin
    VALIDATOR.validate(manifest)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("version", 3),
        ("novelty", 1),
        ("requires.0", "fp8_matmul"),
        ("toolchain.version", None),
        ("toolchain.name", "whole_array"),
        ("families", []),
        ("families.0.name", "auto"),
        ("families.0.rows", ABSENT),
        ("families.0.rows.0", 0),
        ("families.0.rows.1", 2**31),
        ("families.0.xclbin", ABSENT),
        ("families.0.xclbin.file", "../wide.xclbin"),
        ("families.0.xclbin.sha256", "abc"),
        ("families.0.builds", ABSENT),
        ("families.0.builds.0.stream.file", "build\\large.bin"),
        ("families.0.design.colums", 4),
        ("families.0.problems.0.padded", [256, 64]),
        ("families.0.problems.0.launches.0.runtime_parameters", ABSENT),
    ],
)
def test_a_broken_manifest_is_invalid(place, value):
    manifest = owner = json.loads(FROZEN.read_bytes())
    *steps, last = (int(step) if step.isdigit() else step for step in place.split("."))
    for step in steps:
        owner = owner[step]
    if value is ABSENT:
        del owner[last]
    else:
        owner[last] = value
    assert not VALIDATOR.is_valid(manifest)
