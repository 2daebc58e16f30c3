# The linters that .ci/run applies.
name: mlbuild-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-format=22.1
  - clang-tools=22.1
  - shellcheck=0.11
  - ruff=0.16
  - mypy=2.3
