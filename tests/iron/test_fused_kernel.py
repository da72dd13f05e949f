"""The fused kernel: from the user's files, or downloaded by its hash from a server on loopback."""

import functools
import hashlib
import http.server
import shlex
import sys
import threading

import pytest
from iron_stand_in import edit, fused_manifest, manifest, write, write_fused_kernel

# The builder, with its pins turned to the test's own server and files.
WITH_PINS = """
import os, sys
from xdna_gemm_iron import cli, fused_kernel
os.environ.update(no_proxy="*", XDG_CACHE_HOME={cache!r})
fused_kernel.URL = {url!r}
fused_kernel.PINS = {{name: fused_kernel.Pin("abc", sha256) for name, sha256 in {hashes!r}.items()}}
sys.exit(cli.main())
"""


@pytest.fixture
def kernel(iron):
    return write_fused_kernel(iron.folder / "upstream/abc")


@pytest.fixture
def build_with_pins(iron, kernel):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=kernel.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        script = WITH_PINS.format(
            cache=str(iron.folder / "cache"),
            url=f"http://127.0.0.1:{server.server_port}/{{commit}}/{{name}}",
            hashes={
                file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(kernel.iterdir())
            },
        )
        source = iron.write_manifest(fused_manifest())
        yield lambda *flags, status=0: iron.run([sys.executable, "-c", script, source, *flags], status)
        server.shutdown()


def test_peano_gets_upstreams_macros_and_the_wheels_headers(iron, kernel):
    assert "is not the pinned file" in iron.build(fused_manifest(), "--kernel", kernel).stderr
    (command,) = (call for call in iron.calls if call[0] == "clang++")
    expected = shlex.split(
        f"'-I{iron.kernels}/aie2p' -DMM_FUSED_TILE_M=64 -DMM_FUSED_TILE_MA=32 -DMM_FUSED_TILE_K=128"
        " -DMM_FUSED_CT_K=128 -DMM_FUSED_TILE_N=64 -DMM_FUSED_R=8 -DMM_FUSED_S=8 -DMM_FUSED_T=8"
        " -DMM_FUSED_BFP16_B -DROUND_CONV_EVEN -DNDEBUG -D__AIE_API_AIE_ADF_HPP__"
        " -DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16 -c kernel/mm_fused.cc -o mm.o"
    )
    assert command[-len(expected) :] == expected
    assert (iron.sealed()["version"], iron.sealed()["families"][0]["design"]["dataflow"]) == (2, "fused")


def test_another_kernel_rebuilds_the_xclbin_and_no_stream(iron, kernel):
    iron.build(fused_manifest(), "--kernel", kernel)
    source = (kernel / "mm_fused.cc").rename(kernel / "mine.cc")
    iron.build(fused_manifest(), "--kernel", source)
    assert iron.calls == []
    edit(kernel / "mm_fused_mmul.h", "BFP16_B", "BFP16_B // faster")
    iron.build(fused_manifest(), "--kernel", source)
    assert [call[0] for call in iron.calls] == ["designs.fused", "clang++", "aiecc"]


def test_a_kernel_that_would_not_do_is_refused(iron, kernel):
    assert "does not use; leave it out" in iron.refusal(manifest(), "--kernel", kernel)
    edit(kernel / "mm_fused.cc", "MM_FUSED_T ", "")  # the start of other names
    assert "it ignores MM_FUSED_T; leave the kernel out" in iron.refusal(fused_manifest(), "--kernel", kernel)
    (kernel / "mm_fused_mmul.h").unlink()
    assert f"no kernel file {kernel}/mm_fused_mmul.h" in iron.refusal(fused_manifest(), "--kernel", kernel)
    (iron.kernels / "aie2p/zero.cc").unlink()
    message = iron.refusal(fused_manifest(), "--kernel", kernel)
    assert "zero.cc, which the fused kernel includes" in message and "--install builtin" in message


def test_the_pinned_kernel_is_downloaded_once(iron, kernel, build_with_pins):
    assert build_with_pins().stdout.count("downloading") == 2
    assert "pinned file" not in build_with_pins("--kernel", kernel).stderr and iron.calls == []
    write(next((iron.folder / "cache/xdna-gemm/kernels").iterdir()), "damaged")
    assert build_with_pins().stdout.count("downloading") == 1
    (kernel / "mm_fused.cc").unlink()
    assert "downloading" not in build_with_pins().stdout and iron.calls == []


def test_a_failed_download_names_its_cause_and_the_fix(iron, kernel, build_with_pins):
    write(kernel / "mm_fused.cc", "<html>Sign in</html>")
    message = build_with_pins(status=2).stderr
    assert hashlib.sha256(b"<html>Sign in</html>").hexdigest() in message and "--kernel PATH" in message
    (kernel / "mm_fused.cc").unlink()
    message = build_with_pins(status=2).stderr
    assert "/abc/mm_fused.cc (HTTP Error 404" in message and "KERNEL=PATH" in message
    assert not (iron.folder / "cache").exists() and not iron.out.exists()
