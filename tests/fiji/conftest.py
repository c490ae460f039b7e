"""A process has one JVM for life, so each kind of Fiji lives in a process of its own.

A test that takes `ij`, `fiji_desktop` or an `imagej1` is run in that process, where the argument is
the real thing. Its other arguments are pickled.
"""

import os
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import pytest

from evoseg_fiji.core.errors import EngineError
from evoseg_fiji.fiji import folder
from evoseg_fiji.fiji.install import install
from evoseg_fiji.io.images import write_labels
from evoseg_fiji.io.seeds import write_seeds
from evoseg_fiji.synthetic import make_tube

HERE = Path(__file__).parent
TEST_JARS = HERE.parents[1] / ".jars"
REAL_FIJI = os.environ.get("EVOSEG_FIJI")


class Jvm(ProcessPoolExecutor):
    def call(self, name, *arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(HERE)
            import jvm_side

            return self.submit(getattr(jvm_side, name), *arguments).result(timeout=900)


@contextmanager
def jvm(start, *arguments):
    with Jvm(1, get_context("spawn")) as process:
        try:
            process.call(start, *arguments)
            yield process
        finally:
            for child in process._processes.values():
                child.kill()  # windows would keep it alive


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    for name, value in arguments.items():
        if isinstance(value, Jvm):
            del arguments[name]
            value.call("run_test", str(pyfuncitem.path), pyfuncitem.originalname, name, arguments)
            return True
    return None


@pytest.fixture(scope="session")
def tube():
    return make_tube(8, cell_size=16)


@pytest.fixture(scope="session")
def tube_files(tube, tmp_path_factory):
    """A folder with tube.tif and its seeds, tube.zip."""
    top = tmp_path_factory.mktemp("tube")
    write_labels(top / "tube.tif", replace(tube.stack, pixel_size=0.5), coloured=False)
    write_seeds(top / "tube.zip", tube.seeds)
    return top


@pytest.fixture(scope="session")
def display():
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed")
    command = [
        "Xvfb",
        "-displayfd",
        "1",
        "-nolisten",
        "tcp",
        "-noreset",
        "-screen",
        "0",
        "1366x768x24",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield ":" + server.stdout.readline().strip()
        server.terminate()


@pytest.fixture(scope="session")
def fiji_home(tmp_path_factory):
    """A stock Fiji with LimeSeg, so without imglyb's jars, after one install."""
    if not REAL_FIJI:
        pytest.skip("EVOSEG_FIJI does not name a Fiji with LimeSeg")
    real, home = folder.find_fiji(REAL_FIJI), tmp_path_factory.mktemp("fiji") / "Zoë's Fiji.app"
    for jar in folder.class_path(real):
        if not jar.name.startswith((folder.IMGLYB.artifact, folder.UNSAFE.artifact)):
            copy = home / jar.relative_to(real)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(jar, copy)
    (home / "plugins").mkdir(exist_ok=True)
    if (real / "java").is_dir():
        (home / "java").symlink_to(real / "java")
    install(home, jars=real / "jars")
    return home


@pytest.fixture(scope="session")
def ij(fiji_home):
    """A headless pyimagej gateway with LimeSeg and a small heap."""
    with jvm("start_gateway", fiji_home, None) as process:
        yield process


@pytest.fixture(scope="session")
def fiji_desktop(fiji_home, display):
    """The same with its windows, as a `jvm_side.Desktop`."""
    with jvm("start_gateway", fiji_home, display) as process:
        yield process


@pytest.fixture(scope="session")
def imagej1(display, tmp_path_factory):
    """ImageJ 1.x, SciJava Common and Groovy 4 with our menus, as a `jvm_side.Desktop`."""
    yield from imagej1_with(TEST_JARS, display, tmp_path_factory)


@pytest.fixture
def old_imagej1(display, tmp_path_factory):
    """The same with Groovy 3, as in Fiji 2.15 and older."""
    yield from imagej1_with(TEST_JARS / "groovy3", display, tmp_path_factory)


def imagej1_with(groovy, display, tmp_path_factory):
    if not any(groovy.glob("*.jar")):
        pytest.skip("the test jars are absent: run .ci/jars")
    home = tmp_path_factory.mktemp("imagej") / "Zoë's ImageJ"
    shutil.copytree(TEST_JARS, home / "jars", ignore=shutil.ignore_patterns("groovy*"))
    for jar in groovy.glob("groovy*.jar"):
        shutil.copy(jar, home / "jars")
    with pytest.raises(EngineError, match="The menus were installed"):
        install(home, jars=home)
    with jvm("start_imagej1", home, display) as process:
        yield process
