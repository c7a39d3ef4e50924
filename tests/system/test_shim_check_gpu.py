"""tools/check-gpu, with a stand-in for PyTorch over the imitation of CUDA."""

import os
import sys
from pathlib import Path

from imitation import cuda_program
from support import TOP, WORKLOADS, run

QUICKLY = ["--seconds", 0.02, "--graph-operations", 50000]


def check_gpu(**variables):
    done = run(
        sys.executable, TOP / "tools/check-gpu", *QUICKLY, env=os.environ | variables, status=None
    )
    verdicts = Path("check-gpu-results/verdicts.txt").read_text()
    assert done.stdout.startswith(verdicts) and done.returncode == ("FAIL" in verdicts), done.stderr
    return verdicts.splitlines()


def test_it_goes_through_every_point(programs):
    cuda_program(programs)
    libraries = {"LD_LIBRARY_PATH": programs / "imitation", "PYTHONPATH": WORKLOADS / "cuda"}
    verdicts = check_gpu(**libraries)
    untimed = [line for line in verdicts if "slowdown" not in line]
    assert len(verdicts) - len(untimed) == 6 and len(untimed) == 14, verdicts
    assert not any(line.startswith("FAIL") for line in untimed), verdicts
    assert Path("check-gpu-results/cupti-buffers.bin").stat().st_size > 0


def test_without_a_gpu_it_says_so_and_fails(folder):
    Path("torch.py").write_text("__version__ = 2\nclass cuda:\n is_available = bool")
    assert check_gpu(PYTHONPATH=folder) == ["FAIL  without ctprof: PyTorch 2 finds no NVIDIA GPU"]
