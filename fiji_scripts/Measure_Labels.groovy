#@ java.util.concurrent.atomic.AtomicReference (label="Z scale (empty = from the image)", description="The distance between slices divided by the width of a pixel.", required=false, persist=false) z_scale
#@ java.util.concurrent.atomic.AtomicReference (label="Pixel width (microns; empty = from the image)", description="Without one, measures are in pixels.", required=false, persist=false) pixel_size
#@ java.util.concurrent.atomic.AtomicReference (label="Image file (empty = the active image)", description="A 3D label image to read from disk instead.", rare=true, required=false, persist=false) input
#@ java.util.concurrent.atomic.AtomicReference (label="Output folder (optional)", description="Where to save the tables, images and report as well.", style="directory", required=false, persist=false) output
#@ java.util.concurrent.atomic.AtomicReference (label="Replace earlier results", description="Otherwise earlier results in the output folder are never replaced.", required=false, persist=false) overwrite
#@ AppService apps

// menus/dialog.py makes the dialog from these lines, and says why they have this type.
def fiji = apps.app.baseDirectory
evaluate(new File(fiji, "lib/evoseg/bridge.groovy")).run("measure", fiji, binding)
