#@ File (label="Folder of images", description="Stacks. a.tif takes a.zip or a.csv as its seeds; without one, seeds are found in the image.", style="directory", required=false, value="") input
#@ File (label="Output folder", description="Gets a folder for each image, and summary.csv. Running again goes on where it stopped.", style="directory", required=false, value="") output
#@ String (label="Engine", description="What grows the surfaces. The last two need the LimeSeg update site.", choices={"builtin (fastest)", "hybrid (builtin search; LimeSeg runs the finalists)", "limeseg (LimeSeg throughout; 10 or more times slower)"}, value="builtin (fastest)") engine
#@ String (label="Method", description="The search for the parameters.", choices={"auto (recommended)", "paper (as published)"}, value="auto (recommended)") preset
#@ Integer (label="Membrane channel (0 = the only one)", description="The channel that shows the membranes, from 1.", value=0, min=0, max=99, persist=false) channel
#@ Integer (label="Time frame (0 = the only one)", description="The time point, from 1.", value=0, min=0, max=99999, persist=false) frame
#@ Integer (label="Nuclear channel (0 = none)", description="Helps to find the seeds if you give none.", value=0, min=0, max=99, persist=false) nuclei
#@ Double (label="Z scale (0 = from the image)", description="The distance between slices divided by the width of a pixel.", value=0, min=0, max=1000, stepSize=0.1, style="format:0.0000", persist=false) z_scale
#@ Double (label="Pixel width (microns; 0 = from the image)", description="Without one, measures are in pixels.", value=0, min=0, max=1000, stepSize=0.1, style="format:0.00000", persist=false) pixel_size
#@ String (label="D_0 (pixels, or auto)", description="The spacing of the surfels, usually 1 to 20. A number pins it; auto searches for it.", value="auto", persist=false) d0
#@ String (label="Pressure (or auto)", description="The outward force, usually -0.03 to 0.03. A number pins it; auto searches for it.", value="auto", persist=false) pressure
#@ String (label="Range (in D_0, or auto)", description="How far a surfel looks for the membrane, usually 0.5 to 10. A number pins it; auto searches for it.", value="auto", persist=false) range
#@ Integer (label="Most generations (0 = auto)", description="Fewer end the search sooner.", value=0, min=0, max=1000, persist=false) generations
#@ Boolean (label="Raw surfaces only", description="Give exactly the inside of the surfaces: no seed changes, filters, gap closing or repair.", value=false, persist=false) raw
#@ Integer (label="Random number seed", description="The same value gives the same result.", value=0, min=0, max=999999, persist=false) random_seed
#@ File (label="Sample sheet (optional)", description="A CSV table with a row for each image, in place of the folder of images.", required=false, value="", persist=false) sheet
#@ Integer (label="Parallel processes (0 = auto)", description="How many images are analysed at once.", value=0, min=0, max=256) workers
#@ Boolean (label="Replace earlier results", description="Otherwise earlier results in the output folder are never replaced.", value=false, persist=false) overwrite
#@ AppService apps

def fiji = apps.app.baseDirectory
evaluate(new File(fiji, "lib/evoseg/bridge.groovy")).run("segment folder", fiji, binding)
