# shellcheck shell=bash
# Shared by the scripts beside it: where things are kept, and installing what is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/dyno
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}
# Lets one compiled llama.cpp serve every target folder.
export CCACHE_NOHASHDIR=1
PATH=$PATH:$HOME/.cargo/bin

say() { printf 'dyno: %s\n' "$*" >&2; }
die() { say "$*"; exit 2; }
has() { command -v "$1" >/dev/null; }

# install_package WHAT DEBIAN FEDORA ARCH HOMEBREW, each with its packages separated by spaces.
install_package() {
  local as_root=(env) packages
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  say "$1 is missing; installing it"
  if has apt-get; then
    read -ra packages <<<"$2"
    [ -n "${apt_updated:-}" ] || "${as_root[@]}" apt-get update -qq >&2 || true
    apt_updated=1
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}" >&2
  elif has dnf; then
    read -ra packages <<<"$3"
    "${as_root[@]}" dnf install -y "${packages[@]}" >&2
  elif has pacman; then
    read -ra packages <<<"$4"
    "${as_root[@]}" pacman -S --needed --noconfirm "${packages[@]}" >&2
  elif has brew && [ -n "$5" ]; then
    read -ra packages <<<"$5"
    brew install "${packages[@]}" >&2
  else
    false
  fi || die "could not install $1; install it yourself, and run this again"
}

# conda_prefix FOLDER PACKAGE...: installs conda-forge's packages there, once.
conda_prefix() {
  local folder=$1 tool
  shift
  [ ! -e "$folder/.complete" ] || return 0
  tool=$(command -v micromamba || command -v mamba || command -v conda) ||
    die "installing $* needs micromamba, mamba or conda; install one, and run this again"
  say "installing $* from conda-forge into $folder"
  rm -rf "$folder"
  "$tool" create -q -y -p "$folder" --override-channels -c conda-forge "$@" >&2
  touch "$folder/.complete"
}

has_libclang() {
  [ -n "${LIBCLANG_PATH:-}" ] || [ "$(uname)" = Darwin ] ||
    { find /usr/lib /usr/lib64 -maxdepth 3 -name 'libclang.so*' 2>/dev/null || true; } | grep . >/dev/null
}

ensure_build_tools() {
  has c++ || install_package "a C++ compiler" g++ gcc-c++ gcc ""
  has make || install_package make make make make make
  has cmake || install_package cmake cmake cmake cmake cmake
  has_libclang || install_package libclang libclang-dev clang-devel clang llvm
  # It only saves time, so a failure here stops nothing.
  has ccache || (install_package ccache ccache ccache ccache ccache) || true
  if ! has cargo; then
    conda_prefix "$cache/rust" rust
    PATH=$cache/rust/bin:$PATH
  fi
}

# llama.cpp needs vk::LayerSettingEXT, which Debian 12's headers lack. The build would say so only at its end.
# The glslc of such a system leaves out the shaders that make a real GPU fast, so a newer one comes with them.
ensure_vulkan() {
  if [ -z "${VULKAN_SDK:-}" ]; then
    [ -e /usr/include/vulkan/vulkan.h ] ||
      install_package "Vulkan's loader" libvulkan-dev vulkan-loader-devel "vulkan-icd-loader vulkan-headers" vulkan-loader
    [ -d /usr/include/spirv ] || install_package "SPIR-V's headers" spirv-headers spirv-headers-devel spirv-headers spirv-headers
    if ! grep -qs VkLayerSettingEXT /usr/include/vulkan/vulkan_core.h; then
      say "this system's Vulkan headers are too old for llama.cpp, so newer ones are used, with their glslc"
      conda_prefix "$cache/vulkan-sdk" libvulkan-headers shaderc
      export VULKAN_SDK=$cache/vulkan-sdk
    fi
  fi
  [ -x "${VULKAN_SDK:-}/bin/glslc" ] || has glslc || install_package glslc glslc glslc shaderc shaderc
}

# Has Vulkan programs run on Mesa's software device, or on the driver that VK_ICD_FILENAMES already names.
use_software_device() {
  software_driver() { find /usr/share/vulkan/icd.d -name "lvp_icd*.json" 2>/dev/null | head -n 1; }
  if [ -z "${VK_ICD_FILENAMES:-}" ]; then
    [ -n "$(software_driver)" ] || install_package "Mesa's Vulkan drivers" mesa-vulkan-drivers mesa-vulkan-drivers vulkan-swrast ""
    VK_ICD_FILENAMES=$(software_driver)
  fi
  # llama.cpp passes over a software device unless it is named.
  export VK_ICD_FILENAMES GGML_VK_VISIBLE_DEVICES=0
}

# build FEATURES [CARGO_FLAG...]: builds dyno, and sets $dyno to the binary. DYNO_BINARY names one to use instead.
build() {
  if [ -n "${DYNO_BINARY:-}" ]; then
    export dyno=$DYNO_BINARY
    return
  fi
  ensure_build_tools
  [[ $1 != *vulkan* ]] || ensure_vulkan
  # Cargo reads .cargo/config.toml only from the working folder.
  (cd "$root" && cargo build --locked --features "$@")
  dyno=$(cd "$root" && cd "$CARGO_TARGET_DIR" && pwd)/debug/dyno
  export dyno
}

ensure_python() {
  has python3 || install_package Python python3 python3 python python
  # Keeps compiled modules out of the checkout.
  export PYTHONDONTWRITEBYTECODE=1
}

# python_tools: sets $tools to a folder with ruff, mypy, pip, and a Python that has Jinja and Playwright.
python_tools() {
  ensure_python
  tools=$cache/python-tools/bin
  if [ ! -x "$tools/ruff" ] || [ ! -x "$tools/mypy" ] || [ ! -x "$tools/playwright" ]; then
    python3 -c 'import ensurepip' 2>/dev/null || install_package "Python's venv" python3-venv python3 python python
    say "installing ruff, mypy, Jinja and Playwright into $cache/python-tools"
    python3 -m venv "$cache/python-tools"
    "$tools/pip" install -q ruff==0.17.8 mypy==2.5.0 playwright==1.66.1 'jinja2>=3.1.6' >&2
  fi
}

# What the code and database packs need and `dyno setup` cannot get by itself. The tests run it for the rest.
ensure_pack_tools() {
  has bwrap || install_package bubblewrap bubblewrap bubblewrap bubblewrap ""
  has micromamba || has mamba || has conda ||
    die "the tests get PostgreSQL 18 and Elixir from conda-forge; install micromamba, mamba or conda, and run this again"
  ruby -e '%w[minitest sinatra/base rack/test].each { |name| require name }' 2>/dev/null ||
    install_package Sinatra "ruby ruby-sinatra ruby-rack-test ruby-minitest" \
      "ruby rubygem-sinatra rubygem-rack-test rubygem-minitest" "ruby ruby-sinatra ruby-rack-test ruby-minitest" ""
}

# without_network COMMAND...: runs it in a network namespace of its own, which has no route out.
without_network() {
  # Only root may make one with no user namespace around it.
  if [ "$(id -u)" = 0 ]; then unshare --net "$@"; else unshare --net --map-current-user "$@"; fi
}
