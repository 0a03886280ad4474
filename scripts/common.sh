# What the scripts share. Sourcing this moves to the root of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Lets a second checkout reuse the first one's compiled objects.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# Installs those of the given Debian packages that are missing.
install_packages() {
  local missing=() package
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_build_packages() {
  install_packages g++ cmake ninja-build ccache pkg-config git dpkg-dev file \
    libabsl-dev libhwy-dev libprotobuf-dev protobuf-compiler libleveldb-dev \
    libdeflate-dev zlib1g-dev libzip-dev libcurl4-openssl-dev libssl-dev libpng-dev \
    libhdf5-dev libmatio-dev nlohmann-json3-dev gnuplot-nox graphviz \
    libopenmpi-dev openmpi-bin catch2 libbenchmark-dev
}
