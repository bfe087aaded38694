# shellcheck shell=bash disable=SC2317
# Runs the test functions from standard input on solution.sh, and reports each on descriptor 3.
IFS= read -r dyno_token
IFS= read -r dyno_skipped
dyno_source=$(cat)
exec </dev/null
export SOLUTION=$PWD/solution.sh

dyno_report() {
  local detail=${3:-}
  detail=${detail//[$'\t\n']/ }
  printf '%s\t%s\t%s\t%s\n' "$dyno_token" "$1" "${2:-}" "${detail:0:400}" >&3
}
dyno_fail() { printf '%s\n' "$*" >&4; exit 1; }
fail() { dyno_fail "$@"; }
assertEquals() { [[ ${*: -2:1} == "${*: -1}" ]] || dyno_fail "${3+$1: }expected <${*: -2:1}> but got <${*: -1}>"; }
assertNotEquals() { [[ ${*: -2:1} != "${*: -1}" ]] || dyno_fail "${3+$1: }expected anything but <${*: -1}>"; }
assertContains() { [[ ${*: -2:1} == *"${*: -1}"* ]] || dyno_fail "${3+$1: }no <${*: -1}> in <${*: -2:1}>"; }

dyno_said=$("$BASH" -O extglob -n solution.sh 2>&1) || { dyno_report compile "" "$dyno_said"; exit; }
dyno_said=$("$BASH" -n 2>&1 <<<"$dyno_source") || { dyno_report broken "" "$dyno_said"; exit; }
eval "$dyno_source"
# A test may source the solution, which must then find neither the tests' text nor the token, and change no assertion.
unset dyno_source
readonly -f dyno_fail assertEquals assertNotEquals assertContains
for dyno_test in $(compgen -A function test); do
  [[ $'\t'$dyno_skipped$'\t' != *$'\t'$dyno_test$'\t'* ]] || continue
  dyno_report start "$dyno_test" "$dyno_test"
  dyno_folder=$(mktemp -d)
  # A test that the solution ends with `exit 0` has not run to its end.
  (unset dyno_token; cd "$dyno_folder" && "$dyno_test" && : >"$dyno_folder.ended") 3>&- 4>"$dyno_folder.why"
  if [[ -e $dyno_folder.ended ]]; then
    dyno_report pass "$dyno_test"
  else
    dyno_report fail "$dyno_test" "$(<"$dyno_folder.why")"
  fi
done
dyno_report "done"
