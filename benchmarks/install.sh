#!/usr/bin/env bash
# Times each way from nothing to a first verified core: a fresh clone, a wheel and a git URL.
# Each starts from the last commit, with empty caches of compiled code and no iverilog on PATH.
#
#     benchmarks/install.sh [clone] [wheel] [git]
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
python=$(python3 -c 'import sys; print(sys.executable)')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work/bin"
for program in /usr/bin/*; do
  case ${program##*/} in iverilog* | vvp | verilator*) ;; *) ln -s "$program" "$work/bin/" ;; esac
done

main_job() {
  XDG_CACHE_HOME="$work/$way-cache" PATH="$work/bin" PYTHON="$python" \
    "$@" build two-spirals --out "out/my spirals" | grep '^Verification  *passed'
}

installed() {
  "$python" -m venv "$work/$way-env"
  "$work/$way-env/bin/pip" install --quiet "$1"
  main_job "$work/$way-env/bin/casper-hw"
}

[ $# -gt 0 ] || set -- clone wheel git
for way; do
  git clone --quiet "$project" "$work/$way source"
  mkdir "$work/$way"
  cd "$work/$way"
  TIMEFORMAT="$way: %R s, with %U s of user and %S s of system CPU"
  case $way in
    clone) time main_job "$work/$way source/run" casper-hw ;;
    git) time installed "git+file://$work/$way%20source" ;;
    wheel)
      "$python" -m pip wheel --quiet --no-deps --wheel-dir "$work/dist" "$work/$way source"
      time installed "$work"/dist/*.whl
      ;;
    *) echo "The ways are clone, wheel and git, and not $way." >&2 && exit 2 ;;
  esac
done
