# All that builds and runs triax without root. docs/install.md has the commands.
name: triax
channels: [conda-forge]
dependencies:
  - gcc=14
  - gxx=14
  - binutils
  - cmake
  - ninja
  - pkg-config
  - libhwy
  - openmpi
  - cli11
  - cpp-httplib
  - tomlplusplus
  - fmt
  - simdjson
  - nlohmann_json
  - icu
  - pcre2
  - zlib
  - zstd
  - xxhash
  - brotli
  - uchardet
  - libcurl
  - openssl
  - libparquet
