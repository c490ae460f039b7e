name: evoseg-fiji
display_name: evoseg
contributions:
  commands:
    - id: evoseg-fiji.get_reader
      title: Open a result of evoseg
      python_name: evoseg_fiji.napari:get_reader
  readers:
    - command: evoseg-fiji.get_reader
      filename_patterns: ["*result.json"]
      accepts_directories: true
