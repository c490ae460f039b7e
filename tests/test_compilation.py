import os
import shutil
import subprocess
import sys
from pathlib import Path

import evoseg_fiji

KERNEL = """
from evoseg_fiji.between import (
    FACTOR,
)
from evoseg_fiji.core.jit import kernel

@kernel
def scaled(value):
    return FACTOR * value
"""
CALL = """
from evoseg_fiji.scaling import scaled
print(scaled(10), sum(scaled.stats.cache_hits.values()))
"""


def test_a_cached_kernel_follows_an_edit_to_a_file_that_it_imports_indirectly(tmp_path):
    package = tmp_path / "evoseg_fiji"
    unneeded = shutil.ignore_patterns("__pycache__", "*.onnx")
    shutil.copytree(Path(evoseg_fiji.__file__).parent, package, ignore=unneeded)
    (package / "scaling.py").write_text(KERNEL)
    (package / "between.py").write_text("from evoseg_fiji import factor\nFACTOR = factor.VALUE")

    def result_and_cache_hits(factor):
        (package / "factor.py").write_text(f"VALUE = {factor}")
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
        command = [sys.executable, "-B", "-c", CALL]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert result_and_cache_hits(2) == ["20", "0"]
    assert result_and_cache_hits(2) == ["20", "1"]
    assert result_and_cache_hits(3) == ["30", "0"]
