// Gives a menu script the one PythonLink of this Fiji. Compiling takes seconds, so it is done once.

import org.scijava.object.ObjectService

def objects = apps.context.getService(ObjectService)
synchronized (objects) {
    def link = objects.getObjects(Closeable).find { objects.getName(it) == "EvoSeg" }
    if (link == null) {
        def compiler = new GroovyClassLoader(getClass().classLoader)
        def compile = { compiler.parseClass(new File(apps.app.baseDirectory, "lib/evoseg/${it}.groovy")) }
        link = compile("link").newInstance(objects, compile("child"), compile)
        objects.addObject(link, "EvoSeg")
    }
    return link
}
