#@ Double (label="Z scale (0 = from the image)", description="The distance between slices divided by the width of a pixel.", value=0, min=0, max=1000, stepSize=0.1, style="format:0.0000", persist=false) z_scale
#@ Double (label="Pixel width (microns; 0 = from the image)", description="Without one, measures are in pixels.", value=0, min=0, max=1000, stepSize=0.1, style="format:0.00000", persist=false) pixel_size
#@ File (label="Image file (empty = the active image)", description="A 3D label image to read from disk instead.", required=false, value="", persist=false) input
#@ File (label="Output folder (optional)", description="Where to save the tables, images and report as well.", style="directory", required=false, value="", persist=false) output
#@ Boolean (label="Replace earlier results", description="Otherwise earlier results in the output folder are never replaced.", value=false, persist=false) overwrite
#@ AppService apps

def fiji = apps.app.baseDirectory
evaluate(new File(fiji, "lib/evoseg/bridge.groovy")).run("measure", fiji, binding)
