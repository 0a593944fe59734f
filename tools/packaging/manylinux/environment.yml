# The compiler and the libraries of the portable wheel. Boost and protobuf are pinned to the last builds that need no
# newer libstdc++ than manylinux_2_28 has.
channels: [conda-forge]
dependencies:
  - boost-cpp=1.74
  - flatbuffers=2.0.8
  - fmt=9
  - gxx_linux-64=12
  - libexif=0.6
  - libprotobuf=3.19.4
  - libzip=1.10
  - nlohmann_json=3.11
  - sysroot_linux-64=2.28
  - tomlplusplus=3.3
  - xxhash
