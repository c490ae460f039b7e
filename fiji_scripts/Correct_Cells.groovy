#@ java.util.concurrent.atomic.AtomicReference (label="Result folder", description="A saved result to open, in place of the one on screen.", style="directory", rare=true, required=false, persist=false) input
#@ AppService apps

def fiji = apps.app.baseDirectory
evaluate(new File(fiji, "lib/evoseg/bridge.groovy")).run("correct", fiji, binding)
