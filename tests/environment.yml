# The Python peers that tests and benchmarks compare mlbuild with.
name: mlbuild-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch=2.10=cpu_mkl*
  - torchvision=0.25
  - timm=1.0
  - safetensors=0.7
  - pillow=12
  - optuna=4
  - mlflow=3
  - pip
  - pip:
      - cloudml-hypertune==0.1.0.dev6
      - in-toto-attestation==0.9.3
