- id: trtcompat-scan
  name: trtcompat scan
  description: Find what a change of TensorRT version breaks. Give the releases in args, as in [--from, "10.16", --to, "11"].
  entry: trtcompat scan
  language: python
  require_serial: true
  files: >-
    (?xi)
    \.(py|pyi|ipynb|c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|inl|sh|bash|bat|ps1|mk|cmake|ya?ml|onnx|engine|plan|trt|dockerfile)$
    | (^|/)(dockerfile[^/]*|makefile|cmakelists\.txt|pyproject\.toml|setup\.cfg|pipfile)$
    | (requirements|constraints)[^.]*\.(txt|in)$
