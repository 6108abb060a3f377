# SPDX-License-Identifier: MIT
"""The interpreters to test on: Debian's always, conda-forge's with --full, pyenv's if present."""

import os
from pathlib import Path

import pytest

from harness import CONDA

DEBIAN = Path("/usr/bin/python3")
VERSIONS = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
TORCH = CONDA / "torch" / "bin" / "python"


def conda(version):
    return CONDA / f"python{version}" / "bin" / "python"


def _pyenv():
    root = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")) / "versions"
    found = [path for path in sorted(root.glob("3.*")) if path.name.rpartition(".")[0] in VERSIONS]
    absent = pytest.param(None, id="pyenv", marks=pytest.mark.skip(reason="pyenv has no Python"))
    return [pytest.param(p / "bin" / "python", id=f"pyenv-{p.name}") for p in found] or [absent]


ALL = [pytest.param(DEBIAN, id="debian"), *_pyenv(),
       *(pytest.param(conda(v), id=f"conda-{v}", marks=pytest.mark.full) for v in VERSIONS)]


def line_of(path, marker):
    (number,) = [n for n, line in enumerate(path.read_text().splitlines(), 1) if marker in line]
    return number
