# Every library comes from the system; `./run build` installs the Debian packages.
set(MPI_CXX_SKIP_MPICXX ON)

find_package(Threads REQUIRED)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(fmt REQUIRED)
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  # We include fmt/core.h, which in Debian's fmt 9 has fmt::format and compiles far sooner.
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)
endif()
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(Iconv REQUIRED)
find_package(ZLIB REQUIRED)

# conda-forge has neither of these. Without one, a recipe that needs it is refused.
find_path(TRIAX_CLD2_HEADERS cld2/public/compact_lang_det.h)
find_library(TRIAX_CLD2 cld2)
find_library(TRIAX_CLD2_FULL cld2_full)
find_path(TRIAX_FASTTEXT_HEADERS fasttext/fasttext.h)
find_library(TRIAX_FASTTEXT fasttext)

find_package(PkgConfig REQUIRED)
pkg_check_modules(brotli REQUIRED IMPORTED_TARGET libbrotlidec)
pkg_check_modules(crypto REQUIRED libcrypto>=3)
pkg_check_modules(curl REQUIRED libcurl)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(uchardet REQUIRED IMPORTED_TARGET uchardet)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

# Debian's builds of these two are compiled, and conda-forge's are only headers.
pkg_check_modules(toml IMPORTED_TARGET tomlplusplus)
if(NOT toml_FOUND)
  find_package(tomlplusplus REQUIRED)
  add_library(PkgConfig::toml ALIAS tomlplusplus::tomlplusplus)
endif()

pkg_check_modules(debian_httplib IMPORTED_TARGET cpp-httplib)
if(debian_httplib_FOUND)
  add_library(httplib::httplib ALIAS PkgConfig::debian_httplib)
else()
  find_package(httplib REQUIRED)
endif()

if(TRIAX_TESTS)
  find_package(GTest REQUIRED)
  find_package(benchmark REQUIRED)
  find_library(TRIAX_RAPIDCHECK rapidcheck REQUIRED)
  include(GoogleTest)
endif()
