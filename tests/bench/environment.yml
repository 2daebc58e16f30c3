# DVC and an S3 server, for the rows on versions of data.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - dvc=3
  - dvc-s3
  - seaweedfs=4
