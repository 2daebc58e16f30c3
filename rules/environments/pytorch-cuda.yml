channels:
  - conda-forge
dependencies:
  - python>=3.10
  - pytorch=*=cuda*
  - torchvision
  - numpy
