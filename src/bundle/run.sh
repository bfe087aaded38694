#!/bin/sh
# Checks this bundle, and runs its plan. With a command, such as `./run report runs/*`, it runs dyno with that.
set -eu
here=$(cd "$(dirname "$0")" && pwd)

check=sha256sum
command -v sha256sum >/dev/null || check='shasum -a 256'
# shellcheck disable=SC2086
if ! damaged=$(cd "$here" && $check --quiet -c SHA256SUMS 2>&1); then
  printf 'error: this bundle is damaged; copy these files again:\n%s\n' "$damaged" >&2
  exit 2
fi

export DYNO_HOME="$here/home"
# The system's own libraries come first, since a GPU's driver may need newer ones.
if ! "$here/bin/dyno" --version >/dev/null 2>&1; then
  export LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
fi
case ${1:--} in
  -*) exec "$here/bin/dyno" sweep "$here/plan.toml" --offline "$@" ;;
  *) exec "$here/bin/dyno" "$@" ;;
esac
