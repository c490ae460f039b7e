#@ File (label="Folder of images", description="2D images of corneal endothelium.", style="directory", required=false, value="") input
#@ File (label="Output folder", description="Gets a folder for each image, and summary.csv. Running again goes on where it stopped.", style="directory", required=false, value="") output
#@ Double (label="Pixel width (microns; 0 = from the image)", description="Without one there is no density.", value=0, min=0, max=1000, stepSize=0.1, style="format:0.00000", persist=false) pixel_size
#@ Double (label="Lowest acceptable density (cells per square mm)", description="What the verdict compares with.", value=2000, min=1, max=10000, stepSize=50, style="format:0") min_density
#@ String (label="Method", description="How the cells are found.", choices={"auto (recommended)", "paper (as published)"}, value="auto (recommended)") preset
#@ Boolean (label="All images show one cornea", description="Pool them into one density and verdict.", value=false, persist=false) pool
#@ Integer (label="Random number seed", description="The same value gives the same result.", value=0, min=0, max=999999, persist=false) random_seed
#@ File (label="Sample sheet (optional)", description="A CSV table with a row for each image, in place of the folder of images.", required=false, value="", persist=false) sheet
#@ Integer (label="Parallel processes (0 = auto)", description="How many images are analysed at once.", value=0, min=0, max=256) workers
#@ Boolean (label="Replace earlier results", description="Otherwise earlier results in the output folder are never replaced.", value=false, persist=false) overwrite
#@ AppService apps

def fiji = apps.app.baseDirectory
evaluate(new File(fiji, "lib/evoseg/bridge.groovy")).run("cornea folder", fiji, binding)
