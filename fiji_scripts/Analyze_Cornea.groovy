#@ Double (label="Pixel width (microns; 0 = from the image)", description="Without one there is no density.", value=0, min=0, max=1000, stepSize=0.1, style="format:0.00000", persist=false) pixel_size
#@ Double (label="Lowest acceptable density (cells per square mm)", description="What the verdict compares with.", value=2000, min=1, max=10000, stepSize=50, style="format:0") min_density
#@ String (label="Method", description="How the cells are found. With an area selected on the image, only that area is analysed.", choices={"auto (recommended)", "paper (as published)"}, value="auto (recommended)") preset
#@ Integer (label="Random number seed", description="The same value gives the same result.", value=0, min=0, max=999999, persist=false) random_seed
#@ File (label="Image file (empty = the active image)", description="A 2D image to read from disk instead.", required=false, value="", persist=false) input
#@ File (label="Output folder (optional)", description="Where to save the tables, images and report as well.", style="directory", required=false, value="", persist=false) output
#@ Boolean (label="Replace earlier results", description="Otherwise earlier results in the output folder are never replaced.", value=false, persist=false) overwrite
#@ AppService apps

def fiji = apps.app.baseDirectory
evaluate(new File(fiji, "lib/evoseg/bridge.groovy")).run("cornea", fiji, binding)
