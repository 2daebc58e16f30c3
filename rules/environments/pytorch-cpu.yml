channels:
  - conda-forge
dependencies:
  - python>=3.10
  - pytorch=*=cpu*
  - torchvision
  - numpy
