"""Builds the imitation of CUDA, and its workload."""

import functools
from pathlib import Path

from support import build

LIBRARY = ["-shared", "-fPIC", "-pthread"]


def build_cupti(path: Path, driver: Path, *flags: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return build("cuda/cupti.c", *LIBRARY, *flags, driver, f"-Wl,-soname,{path.name}", name=path)


@functools.cache
def cuda_program(folder: Path, with_cupti: bool = True) -> Path:
    """It is linked with libcupti, as PyTorch is, unless it is told otherwise."""
    driver = folder / "imitation/libcuda.so.1"
    cupti = folder / "imitation/libcupti.so.13"
    if not driver.exists():
        driver.parent.mkdir()
        build("cuda/driver.c", *LIBRARY, "-Wl,-soname,libcuda.so.1", name=driver)
        build_cupti(cupti, driver)
    libraries = ["-Wl,--no-as-needed", driver, *[cupti] * with_cupti, f"-Wl,-rpath,{driver.parent}"]
    name = folder / ("cuda_steps" if with_cupti else "cuda_steps_alone")
    return build("cuda/steps.c", "-pthread", *libraries, name=name)
