channels:
  - conda-forge
  - nodefaults
dependencies:
  - seaweedfs=4
  - apptainer=1.4
  - uv
  - pixi
