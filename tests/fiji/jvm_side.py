"""What runs in the processes that conftest.py starts."""

import os
import runpy
import tempfile
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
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


def _fields_of(dialog):
    """The getter and setter of each field of a GenericDialog, by the start of its label."""
    fields, label = {}, None
    for part in dialog.getComponents():
        if isinstance(part, jimport("java.awt.Panel")):
            part = part.getComponent(0)
        kind = str(part.getClass().getSimpleName())
        if kind == "Label":
            label = str(part.getText()).partition(" (")[0].strip()
        elif kind == "Checkbox":
            fields[str(part.getLabel())] = part.getState, part.setState
        elif kind == "Choice":
            fields[label] = lambda part=part: str(part.getSelectedItem()), part.select
        elif kind.endswith("TextField"):
            fields[label] = lambda part=part: str(part.getText()), part.setText
    return fields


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
        """Run a menu script that states `values`. Returns any error dialog's text."""
        return self.choose(name, kind, values or {"overwrite": False})

    def choose(self, name, kind, values):
        """With no `values`, this is a click on the menu entry."""
        info = self.script(name)
        given = jimport("java.util.HashMap")()
        for key, value in values.items():
            given.put(key, str(value) if isinstance(value, Path) else value)
        self.IJ.getErrorMessage()
        self.IJ.redirectErrorMessages(True)
        with self.acting_as(kind):
            self._scripts.run(info, True, given).get()
        return " ".join(str(self.IJ.getErrorMessage() or "").split())

    def fill_in(self, name, kind, *pages):
        """Choose a menu entry, and on each page of its dialog change fields and press a button.

        A page is (button, {start of a label: value}). Returns what each page showed at first.
        """
        seen, dialog = [], None
        with ThreadPoolExecutor(1) as thread:
            error = thread.submit(self.choose, name, kind, {})
            for button, changes in pages:
                self.wait_for(lambda last=dialog: error.done() or self.dialog(last))
                assert not error.done(), error.result()
                dialog = self.dialog(dialog)
                fields = _fields_of(dialog)
                seen.append({label: read() for label, (read, _) in fields.items()})
                seen[-1]["height"] = dialog.getHeight()
                for label, value in changes.items():
                    fields[label][1](value)
                (pressed,) = (b for b in dialog.getButtons() if b and button in str(b.getLabel()))
                dialog.actionPerformed(jimport("java.awt.event.ActionEvent")(pressed, 1001, ""))
            assert not error.result()
        return seen

    def dialog(self, other_than=None):
        for window in jimport("java.awt.Window").getWindows():
            is_new = window.isShowing() and window != other_than
            if is_new and isinstance(window, jimport("ij.gui.GenericDialog")):
                return window
        return None

    def wait_for(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, f"waited in vain for {condition}"
            time.sleep(0.01)
        return found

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

    def activate(self, title):
        self.windows.setCurrentWindow(self.windows.getImage(title).getWindow())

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
        preferences = jimport("ij.Prefs").getControlPanelProperties()
        for key in [key for key in preferences.keySet() if "evoseg" in str(key)]:
            preferences.remove(key)
        for window in self.windows.getNonImageWindows():
            if isinstance(window, jimport("ij.text.TextWindow")):
                window.close(False)
