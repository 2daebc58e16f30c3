name: fashion
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch=*=cpu*
  - torchvision
  - pip
  - pip:
      - mlflow>=3
