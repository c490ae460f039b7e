# conda env create -f environment.yml && conda activate evoseg
name: evoseg
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - openjdk=21
  - pip
  - pip:
      - .
