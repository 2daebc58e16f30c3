# The toolchain and libraries that ./mlbuild installs when it finds micromamba, mamba or conda.
# Where an NVIDIA driver is present, the launcher asks for libtorch's CUDA build instead.
name: mlbuild
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=13.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config=0.29
  - libtorch=2.14=cpu_mkl*
  - tomlplusplus=3.3
  - xxhash=0.8.3
  - libsqlite=3.54
  - libgit2=1.9
  - re2=2025.11.05
  - catch2=3.16
  - cli11=2.7
  - fmt=12.1
  - nlohmann_json=3.12
  - yaml-cpp=0.8
  - libcurl=8.23
  - openssl=3.6
  - libarchive=3.8
  - zlib=1.3
  - libjpeg-turbo=3.2
  - libpng=1.6
  - libutf8proc=2.11
  - libiconv=1.18
  - libseccomp=2.6
  - cpp-httplib=0.43
  - libboost-headers=1.91
