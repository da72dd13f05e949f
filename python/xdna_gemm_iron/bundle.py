"""A bundle's folder, which is also the cache that makes builds incremental.

A file's name holds a hash of everything that went into it and a hash of its contents. So a name says
whether the file is current and whole, and no build overwrites a file that a sealed manifest relies on.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import TypedDict

from .errors import InputError
from .job import Job
from .manifest import FILE_NAME, Manifest, read_manifest

_HASH_DIGITS = 16


class Artefact(TypedDict):
    file: str
    sha256: str


Artefacts = dict[str, Artefact]  # by the name of the job's output


class Bundle:
    def __init__(self, folder: Path, toolchain_version: str) -> None:
        self.folder = folder
        self.toolchain_version = toolchain_version
        self.manifest_path = folder / FILE_NAME

    def check_may_hold(self, manifest: Manifest) -> None:
        """Sealing may replace the manifest being built or an earlier build's, and nothing else."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is not a folder; name another with --out")
        if not self.manifest_path.exists() or self.manifest_path.samefile(manifest.path):
            return
        try:
            replaceable = read_manifest(self.manifest_path).built
        except InputError:
            replaceable = False
        if not replaceable:
            raise InputError(
                f"{self.manifest_path} is not from an earlier build, and would be lost; "
                "move it, or name another folder with --out"
            )

    def find(self, job: Job) -> Artefacts | None:
        """The job's files, if all are here and undamaged."""
        found = {}
        for output in job.outputs:
            for path in sorted(self.folder.glob(f"{self._stem(job)}-*{Path(output).suffix}")):
                artefact = self._artefact(job, output, path.read_bytes())
                if artefact["file"] == path.name:
                    found[output] = artefact
        return found if len(found) == len(job.outputs) else None

    def store(self, job: Job, outputs: dict[str, bytes]) -> Artefacts:
        artefacts = {output: self._artefact(job, output, data) for output, data in outputs.items()}
        for output, data in outputs.items():
            replace_file(self.folder / artefacts[output]["file"], data)
        return artefacts

    def seal(self, text: bytes) -> None:
        if not self.manifest_path.exists() or self.manifest_path.read_bytes() != text:
            replace_file(self.manifest_path, text)

    def _stem(self, job: Job) -> str:
        design = job.family.design
        recipe = json.dumps([self.toolchain_version, repr(design), job.commands, job.inputs])
        key = hashlib.sha256(recipe.encode()).hexdigest()[:_HASH_DIGITS]
        return f"{design.device}-{design.format}-{design.tile}-{job.launch or 'all'}-{key}"

    def _artefact(self, job: Job, output: str, data: bytes) -> Artefact:
        sha256 = hashlib.sha256(data).hexdigest()
        return {"file": f"{self._stem(job)}-{sha256[:_HASH_DIGITS]}{Path(output).suffix}", "sha256": sha256}


def replace_file(path: Path, data: bytes) -> None:
    """Leaves the old file or the new one, whenever it is stopped."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
