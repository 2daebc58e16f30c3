# The linters that .ci/run applies.
name: mlbuild-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-format=22.1
  - clang-tools=22.1
  - clang-22=22.1  # for the compiler's own headers, such as stddef.h, which clang-tidy reads
  - shellcheck=0.11
  - ruff=0.16
  - mypy=2.3
  - biome=2.4
  - typescript=5.9
