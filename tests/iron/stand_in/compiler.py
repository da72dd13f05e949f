"""Installed as both clang++ and aiecc."""

import json
import sys
from pathlib import Path

import recorder

tool, words = Path(sys.argv[0]).name, sys.argv[1:]
if "--version" in words:  # as the real one does, it complains of each flag that it lacks, and still succeeds
    lacking = Path(sys.argv[0]).with_name("lacking.txt")
    for flag in set(words) & set(lacking.read_text().split() if lacking.exists() else ()):
        print(f"aiecc: Unknown command line argument '{flag}'.  Try: 'aiecc --help'", file=sys.stderr)
    sys.exit()
recorder.record(tool)
if tool == "clang++":
    assert Path(words[words.index("-c") + 1]).is_file()
    Path(words[words.index("-o") + 1]).write_text(json.dumps([word for word in words if word[:2] == "-D"]))
else:
    named = dict(word.split("=", 1) for word in words if "=" in word)
    module = json.loads(Path(words[-1]).read_text())
    if "--get-xclbin" in words:
        kernel = json.loads(Path(module["archive"]).read_text())
        Path(named["--xclbin-name"]).write_bytes(recorder.xclbin(module | {"kernel": kernel}))
    if "--get-npu-insts" in words:
        Path(named["--npu-insts-name"]).write_bytes(recorder.stream(module))
