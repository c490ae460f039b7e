// Hands a menu command to evoseg_fiji.menus: in this process if it holds a Python that has the
// package, and otherwise in a child process, whose requests (see remote.py) are carried out here.

import groovy.transform.CompileStatic
import ij.IJ
import ij.macro.Interpreter
import java.awt.GraphicsEnvironment
import java.lang.reflect.Array
import java.nio.ByteBuffer
import java.util.concurrent.TimeUnit
import java.util.function.Function
import javax.script.ScriptContext
import javax.script.SimpleScriptContext
import org.codehaus.groovy.runtime.InvokerHelper
import org.scijava.object.ObjectService

class MenuCommand {
    static final String IN_PROCESS = '''
from importlib.util import find_spec
if find_spec("evoseg_fiji"):
    from evoseg_fiji.menus.commands import run
    replies.add(run(*arguments))
'''

    /** Runs a command and makes its failure seen: in a dialog, or else in the exit status. */
    void run(String command, File fiji, Binding script) {
        IJ.showStatus("EvoSeg is starting")
        def module = script.getVariable("org.scijava.script.ScriptModule")
        def objects = module.context.getService(ObjectService)
        def python = objects.getObjects(Function).find { objects.getName(it) == "PythonScriptRunner" }
        def arguments = [command, module, fiji.path]
        String error = python ? inProcess(python, arguments) : null
        if (error == null) error = inChild(fiji, arguments)
        if (!error) return
        if (!GraphicsEnvironment.headless && IJ.isMacro()) {
            IJ.showMessage("EvoSeg", error) // under a macro's options, IJ.error shows nothing
            Interpreter.getInstance()?.abort((String) null) // ends the macro with no second message
        } else if (!GraphicsEnvironment.headless) {
            IJ.error("EvoSeg", error)
        } else if (python && !System.getProperty("ij.executable")) {
            throw new RuntimeException(error) // the process is that of the caller's Python
        } else {
            System.err.println("EvoSeg failed: " + error)
            System.exit(1)
        }
    }

    /** The error or "", or null if that Python lacks the package. */
    String inProcess(Function python, List arguments) {
        def trace = new StringWriter()
        def call = new PythonCall(script: IN_PROCESS, vars: [arguments: arguments, replies: []])
        def replies = call.vars.replies
        call.scriptContext.errorWriter = trace
        python.apply(call)
        replies ? replies[0] : trace.toString() ?: null
    }

    /** The error or "". */
    String inChild(File fiji, List arguments) {
        def mend = "In a terminal, run:\nevoseg fiji install \"$fiji\""
        def trace = new StringBuffer()
        Process child
        try {
            def python = new File(fiji, "lib/evoseg/python.txt").getText("UTF-8").trim()
            child = new ProcessBuilder(python, "-E", "-P", "-m", "evoseg_fiji.menus").start()
        } catch (IOException error) {
            return "EvoSeg's Python did not start.\n$error.message\n$mend"
        }
        def listener = child.consumeProcessErrorStream(trace)
        try {
            return new Conversation(child).serve(arguments)
        } catch (IOException ignored) {
            listener.join(2000)
            def ending = trace.toString().readLines().takeRight(8).join("\n")
            return "EvoSeg's Python stopped, perhaps for lack of memory.\n$ending\nIf it is broken: $mend"
        } finally {
            if (!child.waitFor(5, TimeUnit.SECONDS)) child.destroyForcibly().waitFor()
        }
    }
}

/** What scyjava's script runner expects. */
class PythonCall {
    public String script
    public Map vars
    public ScriptContext scriptContext = new SimpleScriptContext()
}

@CompileStatic
class Conversation {
    private final DataInputStream requests
    private final DataOutputStream replies
    private final List<Object> handles = []

    Conversation(Process child) {
        requests = new DataInputStream(child.inputStream)
        replies = new DataOutputStream(child.outputStream)
    }

    /** Carries out requests until the last, which holds the command's error or "". */
    String serve(List arguments) {
        send(arguments)
        while (true) {
            List request = read() as List
            Object result = null
            String error = null
            try {
                result = carryOut(request)
            } catch (Throwable thrown) {
                error = thrown.toString()
            }
            send([result, error])
            if (request[0] == "done") return request[1]
        }
    }

    private Object carryOut(List request) {
        Object target = request[1]
        switch (request[0]) {
            case "load": return Class.forName(target as String, true, IJ.classLoader)
            case "new": return InvokerHelper.invokeConstructorOf(target as Class, (request[2] as List).toArray())
            case "call": return InvokerHelper.invokeMethod(target, request[2] as String, (request[3] as List).toArray())
            case "get": return InvokerHelper.getAttribute(target, request[2] as String)
            case "set": InvokerHelper.setAttribute(target, request[2] as String, request[3])
        }
        null
    }

    private void send(List message) {
        write(message)
        replies.flush()
    }

    private Object read() {
        String tag = String.valueOf((char) requests.readByte())
        switch (tag) {
            case "N": return null
            case "Z": return requests.readBoolean()
            case "I": return Math.toIntExact(requests.readLong())
            case "D": return requests.readDouble()
            case "H": return handles[requests.readInt()]
            case "L": return (0..<requests.readInt()).collect { read() }
            case "T": return (0..<requests.readInt()).collect { read() } as String[]
        }
        if (!"Sbsifd".contains(tag)) throw new IOException("not a request")
        byte[] bytes = new byte[requests.readInt()]
        requests.readFully(bytes)
        ByteBuffer data = ByteBuffer.wrap(bytes)
        switch (tag) {
            case "S": return new String(bytes, "UTF-8")
            case "s": short[] shorts = new short[bytes.length >> 1]; data.asShortBuffer().get(shorts); return shorts
            case "i": int[] ints = new int[bytes.length >> 2]; data.asIntBuffer().get(ints); return ints
            case "f": float[] floats = new float[bytes.length >> 2]; data.asFloatBuffer().get(floats); return floats
            case "d": double[] doubles = new double[bytes.length >> 3]; data.asDoubleBuffer().get(doubles); return doubles
        }
        bytes
    }

    private void write(Object value) {
        if (value == null) {
            replies.writeBytes("N")
        } else if (value instanceof Boolean) {
            replies.writeBytes("Z")
            replies.writeBoolean(value)
        } else if (value instanceof Integer || value instanceof Long) {
            replies.writeBytes("I")
            replies.writeLong((value as Number).longValue())
        } else if (value instanceof Number) {
            replies.writeBytes("D")
            replies.writeDouble(value.doubleValue())
        } else if (value instanceof List || value instanceof Object[]) {
            List items = value as List
            replies.writeBytes("L")
            replies.writeInt(items.size())
            for (item in items) write(item)
        } else if (value instanceof String) {
            writeBlock("S", ByteBuffer.wrap(value.getBytes("UTF-8")))
        } else if (value instanceof byte[]) {
            writeBlock("b", ByteBuffer.wrap(value))
        } else if (value instanceof short[]) {
            ByteBuffer data = ByteBuffer.allocate(Array.getLength(value) * 2)
            data.asShortBuffer().put(value)
            writeBlock("s", data)
        } else if (value instanceof int[]) {
            ByteBuffer data = ByteBuffer.allocate(Array.getLength(value) * 4)
            data.asIntBuffer().put(value)
            writeBlock("i", data)
        } else if (value instanceof float[]) {
            ByteBuffer data = ByteBuffer.allocate(Array.getLength(value) * 4)
            data.asFloatBuffer().put(value)
            writeBlock("f", data)
        } else {
            replies.writeBytes("H")
            replies.writeInt(handles.size())
            handles.add(value)
        }
    }

    private void writeBlock(String tag, ByteBuffer data) {
        replies.writeBytes(tag)
        replies.writeInt(data.capacity())
        replies.write(data.array())
    }
}

new MenuCommand()
