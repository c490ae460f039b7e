"""What runs in the processes that conftest.py starts."""

import os
import runpy
import tempfile
import threading
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import scyjava
from scyjava import jimport

from evoseg_fiji.fiji import gateway

_fixture = None


def start_gateway(home, display):
    global _fixture
    _prepare(home, display)
    scyjava.config.add_option("-Xmx400m")
    ij = gateway.start_fiji(home, headless=display is None)
    if display:
        ij.ui().showUI()
    _fixture = Desktop(ij.context(), home, ij) if display else ij


def start_imagej1(home, display):
    global _fixture
    _prepare(home, display)
    scyjava.config.add_option("-XX:TieredStopAtLevel=1")
    gateway.start_java(home, headless=False)
    jimport("ij.ImageJ")(None, 1)  # embedded, so that it listens on no socket
    context = jimport("org.scijava.Context")()
    # SciJava's own Groovy plugin is not on Maven Central, and is this same adapter.
    groovy = jimport("org.codehaus.groovy.jsr223.GroovyScriptEngineFactory")()
    language = jimport("org.scijava.script.AdaptedScriptLanguage")(groovy)
    context.inject(language)
    context.getService("org.scijava.script.ScriptService").getIndex().add(language, False)
    scyjava.enable_python_scripting(context)
    _fixture = Desktop(context, home)


def _prepare(home, display):
    """Keep Java's and ImageJ's preferences out of the real home folder."""
    os.environ.pop("EVOSEG_FIJI", None)
    scyjava.config.add_option(f"-Duser.home={tempfile.mkdtemp(dir=home.parent)}")
    if display:
        os.environ["DISPLAY"] = display


def run_test(path, name, fixture_name, arguments):
    test = runpy.run_path(path)[name]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.filterwarnings("ignore", "currentThread")  # in scyjava's script runner
            test(**{fixture_name: _fixture}, **arguments)
    except BaseException as error:  # Java's and pytest's own cannot be pickled
        raise AssertionError(repr(error)) from error
    finally:
        if isinstance(_fixture, Desktop):
            _fixture.clear()


class Desktop:
    """A running ImageJ with a display, and what a user does with it."""

    def __init__(self, context, home, ij=None):
        self.home, self.ij = home, ij
        self.IJ, self.windows = jimport("ij.IJ"), jimport("ij.WindowManager")
        self._scripts = context.getService("org.scijava.script.ScriptService")
        self._objects = context.getService("org.scijava.object.ObjectService")
        (self._python,) = self._objects.getObjects(jimport("java.util.function.Function"))

    def script(self, name):
        """The installed script as SciJava sees it."""
        path = self.home / "scripts/Plugins/EvoSeg" / f"{name}.groovy"
        return self._scripts.getScript(jimport("java.io.File")(str(path)))

    def run(self, *arguments, **values):
        error = self.error_of(*arguments, **values)
        assert not error, error

    def error_of(self, name, kind="python", **values):
        """Run a menu script with its defaults and `values`. Returns any error dialog's text."""
        info = self.script(name)
        given = jimport("java.util.HashMap")()
        for item in info.inputs():
            if item.getLabel() is not None:
                value = values.pop(str(item.getName()), item.getDefaultValue())
                given.put(item.getName(), str(value) if isinstance(value, Path) else value)
        assert not values
        self.IJ.getErrorMessage()
        self.IJ.redirectErrorMessages(True)
        with self.acting_as(kind):
            self._scripts.run(info, True, given).get()
        return " ".join(str(self.IJ.getErrorMessage() or "").split())

    @contextmanager
    def acting_as(self, kind):
        """Be a Fiji that holds a Python ("python") or none ("stock"), and is left no process."""
        children = psutil.Process().children()
        if kind == "stock":
            self._objects.removeObject(self._python)
        try:
            yield
        finally:
            if kind == "stock":
                self._objects.addObject(self._python, "PythonScriptRunner")
        assert psutil.Process().children() == children

    @contextmanager
    def pressing_escape_at(self, word):
        """Press Esc once the status bar shows `word`."""
        status = jimport("ij.ImageJ").class_.getDeclaredField("statusLine")
        status.setAccessible(True)
        ended = threading.Event()

        def watch():
            while not ended.wait(0.02):
                if word in str(status.get(self.IJ.getInstance()).getText()):
                    return self.IJ.setKeyDown(27)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def log(self):
        return str(self.IJ.getLog() or "")

    def open(self, path):
        imp = self.IJ.openImage(str(path))
        imp.show()
        self.windows.setCurrentWindow(imp.getWindow())
        return imp

    def pixels(self, title):
        planes = self.windows.getImage(title).getStack()
        flat = np.array([planes.getPixels(n + 1) for n in range(planes.size())])
        unsigned = flat.view(flat.dtype.str.replace("i", "u"))
        return unsigned.reshape(-1, planes.getHeight(), planes.getWidth())

    def table(self, title):
        return jimport("ij.measure.ResultsTable").getResultsTable(title)

    def clear(self):
        for number in self.windows.getIDList() or []:
            imp = self.windows.getImage(number)
            imp.changes = False
            imp.close()
        if (manager := jimport("ij.plugin.frame.RoiManager").getInstance()) is not None:
            manager.reset()
        for window in self.windows.getNonImageWindows():
            if isinstance(window, jimport("ij.text.TextWindow")):
                window.close(False)
