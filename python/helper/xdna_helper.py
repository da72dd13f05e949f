"""Does the programs' jobs whose libraries exist only in Python. Its other half is tools/common/helper.hpp.

A request is a line of JSON that names a job and its arguments. The reply is a line of JSON for each value
that the job yields, and then an empty line, or else a line of `!` and the cause of its failure.
"""

import gc
import importlib
import json
import signal
import sys

# Each job is a generator in a module of this folder, which is imported only when it is needed.
JOBS = {
    "fetch_model": "hub_models",
    "render_chats": "chat_templates",
    "end_of_turn": "chat_templates",
    "read_parquet": "parquet_records",
    "gguf_header": "gguf_bytes",
    "gguf_values": "gguf_bytes",
    "chat_form": "ollama_modelfile",
    "modelfile": "ollama_modelfile",
}


def reply(line: str) -> None:
    sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    gc.set_threshold(100_000)  # imports and records make many objects, and few cycles
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the program decides when to stop
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for line in sys.stdin.buffer:
        try:
            arguments = json.loads(line)
            job = arguments.pop("job")
            for value in getattr(importlib.import_module(JOBS[job]), job)(**arguments):
                reply(json.dumps(value, ensure_ascii=False))
            reply("")
        except ModuleNotFoundError as error:
            package = str(error.name).partition(".")[0]
            reply(
                f"!this needs the package {package}: run `{sys.executable} -m pip install {package}`, "
                "or set XDNA_FINETUNE_PYTHON to a Python that has it"
            )
        except Exception as error:
            reply("!" + " ".join(str(error).split() or [type(error).__name__])[:600])


if __name__ == "__main__":
    main()
