# In place of the system packages, for a machine without root: scripts/setup.sh --conda
channels: [conda-forge, nodefaults]
dependencies:
  - ccache
  - cli11
  - fmt=10
  - gmock
  - gtest
  - gxx=13  # One that nvcc 12 and 13 both take.
  - libsentencepiece
  - libutf8proc
  - ninja
  - nlohmann_json
  - pcre2
  - pkg-config
  - python=3.12
  - spdlog>=1.12  # Older builds bundle another fmt.
  - sysroot_linux-64=2.28  # The torch wheel's glibc.
  - xxhash
  - yaml-cpp
  - zlib
  - zstd
