# The engine as a conda package, on conda-forge's libraries:
#
#   rattler-build build --recipe src/packaging/conda --output-dir /tmp/channel --channel conda-forge
package:
  name: mlbuild
  version: 0.1.0

source:
  path: ../../..

build:
  script:
    - cmake $CMAKE_ARGS -G Ninja -B conda-build -DCMAKE_INSTALL_PREFIX=$PREFIX -DMLBUILD_TRAINER=OFF
    - cmake --build conda-build --parallel $CPU_COUNT
    - cmake --install conda-build

requirements:
  build:
    - gxx_linux-64 >=12
    - sysroot_linux-64 2.28.*
    - cmake >=3.25
    - ninja
  host:
    - cli11
    - cpp-httplib
    - fmt
    - libarchive
    - libcurl
    - libgit2
    - libiconv
    - libseccomp
    - libsqlite
    - nlohmann_json
    - openssl
    - re2
    - tomlplusplus
    - xxhash
    - yaml-cpp
    - zlib
  run:
    - libseccomp

tests:
  - script:
      - mkdir workspace && cd workspace && touch workspace.toml
      - printf '%s\n' '[a]' 'command = "echo loss 0.5"' 'scrape.loss = "loss (.+)"' >BUILD.toml
      - mlbuild :a 2>&1 | grep 'loss 0.5'

about:
  summary: A build system for machine learning
