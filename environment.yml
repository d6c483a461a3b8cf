# In place of the system's compiler and packages, where those are too old or there is no root.
channels: [conda-forge, nodefaults]
dependencies:
  - bzip2
  - ccache
  - cli11>=2.7
  - gmock
  - gtest
  - gxx=16
  - liblzma-devel
  - libsentencepiece>=0.2
  - libutf8proc
  - ninja
  - nlohmann_json
  - pcre2
  - pkg-config
  - python=3.14
  - rapidjson
  - spdlog>=1.17
  - sysroot_linux-64=2.28  # The torch wheel's glibc.
  - xxhash
  - yaml-cpp
  - zlib
  - zstd
  # The tests watch processes and memory.
  - procps-ng
  - time
