# The Python peers that tests and benchmarks compare mlbuild with.
name: mlbuild-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch=2.10=cpu_mkl*
  - torchvision=0.25
  - timm=1.0
  - pillow=12
  - optuna=4
  - papermill=2
  - ipykernel
  - pyfakefs
  - coverage
  - mlflow=3
  - pip
  - pip:
      - accelerate==1.16.0
      - cloudml-hypertune==0.1.0.dev6
      - cryptography<47  # The newest that MLflow takes; DVC would bring a newer one.
      - cyclonedx-python-lib[json-validation]==11.14.0
      - dvclive==3.49.1
      - in-toto-attestation==0.9.3
      - lightning==2.6.6
      - model-signing==1.1.1
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - playwright==1.60.0  # It drives the system's Chromium.
      - pyOpenSSL==26.2.0  # model-signing imports it, and does not say so.
      - safetensors==0.8.0
      - tensorboard==2.20.0  # Later ones need a newer protobuf than MLflow takes.
      - transformers==5.27.1
      - tritonclient[http]==2.76.0
      - wandb==0.32.0
