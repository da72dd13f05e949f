"""From a manifest to a sealed bundle. Everything is checked before the first compiler starts."""

import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from . import builtin, pins, preflight, whole_array
from .bundle import Artefacts, Bundle
from .errors import InputError
from .install import PLACEHOLDER, Install, NotInstalledError, find_compilers
from .job import STREAM, XCLBIN, Job, run_job
from .manifest import Design, Family, Manifest


class Toolchain(Protocol):
    """A design, and the commands that compile it. Each is a module."""

    REARMS_BARRIER: bool

    def default_checkout(self) -> Path: ...
    def sources(self, install: Install) -> list[Path]: ...
    def check_family(self, family: Family) -> None: ...
    def prepare(self, design: Design, install: Install) -> dict[str, str]: ...
    def jobs(self, family: Family, install: Install, inputs: dict[str, str]) -> list[Job]: ...


_TOOLCHAINS: dict[str, Toolchain] = {"builtin": builtin, "whole_array": whole_array}


@dataclass(frozen=True)
class _Plan:
    bundle: Bundle
    jobs: list[list[Job]]  # for each family


def build(manifest: Manifest, folder: Path, checkout: Path | None, kernel: Path | None) -> None:
    plan = _plan(manifest, folder, checkout, kernel)
    folder.mkdir(parents=True, exist_ok=True)
    rearms_barrier = _TOOLCHAINS[manifest.toolchain].REARMS_BARRIER
    family_fields = [
        {"rearms_barrier": rearms_barrier} | _file_fields((job, _make(job, plan.bundle)) for job in jobs)
        for jobs in plan.jobs
    ]
    plan.bundle.seal(manifest.sealed(plan.bundle.toolchain_version, family_fields))
    print(f"sealed {plan.bundle.manifest_path}")


def dry_run(manifest: Manifest, folder: Path, checkout: Path | None, kernel: Path | None) -> None:
    try:
        plan = _plan(manifest, folder, checkout, kernel)
    except NotInstalledError as error:
        print(f"warning: {error}. The paths below are placeholders.", file=sys.stderr)
        toolchain = _TOOLCHAINS[manifest.toolchain]
        plan = _Plan(Bundle(folder, ""), [toolchain.jobs(f, PLACEHOLDER, {}) for f in manifest.families])
    for jobs in plan.jobs:
        for job in jobs:
            if plan.bundle.find(job):
                print(f"up to date: {job}")
            else:
                print(f"would build: {job}", *map(shlex.join, job.commands), sep="\n  ")
    print(f"would seal {plan.bundle.manifest_path}")


def _plan(manifest: Manifest, folder: Path, checkout: Path | None, kernel: Path | None) -> _Plan:
    toolchain = _TOOLCHAINS[manifest.toolchain]
    for family in manifest.families:
        toolchain.check_family(family)
    if kernel and all(family.design.dataflow != "fused" for family in manifest.families):
        raise InputError(
            f"--kernel is for the fused dataflow, which {manifest.path} does not use; leave it out"
        )
    compilers = find_compilers(pins.how_to_install(manifest.toolchain))
    install = Install(*compilers, (checkout or toolchain.default_checkout()).absolute(), kernel)
    pins.warn_of_other_versions(manifest.toolchain)
    jobs = [toolchain.jobs(f, install, toolchain.prepare(f.design, install)) for f in manifest.families]
    bundle = Bundle(folder, install.version(toolchain.sources(install)))
    bundle.check_may_hold(manifest)
    preflight.check_aiecc_flags(install, (job for family in jobs for job in family), manifest.toolchain)
    preflight.check_xclbinutil(install)
    return _Plan(bundle, jobs)


def _make(job: Job, bundle: Bundle) -> Artefacts:
    found = bundle.find(job)
    print(f"{'up to date' if found else 'building'}: {job}", flush=True)
    return found or bundle.store(job, run_job(job))


def _file_fields(results: Iterable[tuple[Job, Artefacts]]) -> dict[str, Any]:
    """A family's `xclbin` and `builds`."""
    shared, builds = {}, []
    for job, artefacts in results:
        xclbin = {"xclbin": artefacts[XCLBIN]} if XCLBIN in artefacts else {}
        if job.launch is None:
            shared = xclbin
        else:
            builds.append({"launch": job.launch, "stream": artefacts[STREAM], **xclbin})
    return {**shared, "builds": builds}
