# DVC and an S3 server, for the rows on versions of data and on experiments.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - seaweedfs=4
  - pip
  - pip:
      - dvc[s3]==3.*
