# DVC, an S3 server and TensorBoard's server, for the rows on versions of data, experiments and pages.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - seaweedfs=4
  - pip
  - pip:
      - dvc[s3]==3.*
      - setuptools<81  # TensorBoard needs its pkg_resources.
      - tensorboard==2.20.0
