# conda env create -f environment.yml && conda activate evoseg
name: evoseg
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - openjdk=21
  - filelock
  - imagecodecs
  - jinja2
  - jpype1
  - numba>=0.61
  - numpy>=2
  - pandas>=2.2
  - pillow
  - psutil
  - rich
  - scikit-image>=0.25
  - scipy>=1.13
  - tifffile
  - pip
  - pip:
      - .
