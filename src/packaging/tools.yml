# What src/packaging/package runs.
name: mlbuild-packaging
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - auditwheel=6.6
  - cuda-crt-dev_linux-64=13.0
  - cuda-cudart-dev_linux-64=13.0
  - patchelf=0.19
  - pip
