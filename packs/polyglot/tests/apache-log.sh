# shellcheck shell=bash

# The programs that the prompt allows: Bash, grep, sed, awk and GNU coreutils.
allowed='bash sh grep egrep fgrep sed awk [ arch b2sum base32 base64 basename basenc cat chgrp chmod chown cksum comm cp
  csplit cut date dd df dir dirname du echo env expand expr factor false fmt fold groups head id install join link ln
  logname ls md5sum mkdir mkfifo mktemp mv nice nl nohup nproc numfmt od paste pathchk pr printenv printf ptx pwd
  readlink realpath rm rmdir seq sha1sum sha224sum sha256sum sha384sum sha512sum shred shuf sleep sort split stat stdbuf
  stty sum sync tac tail tee test timeout touch tr true truncate tsort tty uname unexpand uniq unlink vdir wc whoami yes'

# Puts those programs, and no others, in the folder $tools. Fails if the script names another by its path, or names an
# interpreter, outside a comment.
prepare() {
  [[ -z ${tools:-} ]] || return 0
  local names programs code name
  read -rd '' -a names <<<"$allowed"
  mapfile -t programs < <(type -P "${names[@]}")
  tools=$(mktemp -d)
  ln -s "${programs[@]}" "$tools"
  code=$(sed -E 's/(^|[[:space:]])#.*//' "$SOLUTION")
  for name in $(grep -oE '/s?bin/[[:alnum:]_.-]+' <<<"$code") \
    $(grep -oE '[[:alnum:]_.-]+' <<<"$code" | grep -xE '(python|perl|ruby|php)[0-9.]*'); do
    [[ -e $tools/${name##*/} ]] || fail "the script uses $name, which the prompt does not allow"
  done
}

# run ARGUMENT...: sets $output, with all its line ends, $errors and $status.
run() {
  prepare
  status=0
  PATH=$tools bash "$SOLUTION" "$@" </dev/null >.output 2>.errors || status=$?
  IFS= read -rd '' output <.output
  errors=$(<.errors)
  [[ $errors != *"command not found"* ]] || fail "the script needs a program that the prompt does not allow: $errors"
}

# entry ADDRESS REQUEST STATUS SIZE [AGENT]
entry() {
  printf '%s - - [04/Mar/2031:09:15:00 +0000] "%s" %s %s "https://example.com/from?x=1" "%s"\n' \
    "$1" "$2" "$3" "$4" "${5:-Mozilla/5.0 (X11; Linux)}"
}

# visits COUNT TARGET
visits() {
  local i
  for ((i = 0; i < $1; i++)); do
    entry 192.0.2.1 "GET $2 HTTP/1.1" 200 10
  done
}

# expect_report FILE LINE...
expect_report() {
  local expected
  run "$1"
  shift
  printf -v expected '%s\n' "$@"
  assertEquals "the report" "$expected" "$output"
  assertEquals "the exit status" 0 "$status"
}

test_report() {
  {
    entry 192.0.2.1 "GET /b HTTP/1.1" 404 30
    entry 192.0.2.10 "POST /a HTTP/1.1" 200 1200 "probe 500 77"
    entry 192.0.2.1 "GET /b HTTP/2.0" 301 4
    entry 2001:db8::1 "HEAD /b HTTP/1.0" 200 0
  } >access.log
  expect_report access.log "requests: 4" "clients: 3" "bytes: 1234" \
    "status 200: 2" "status 301: 1" "status 404: 1" "path /b: 3" "path /a: 1"
  printf '%s\n' '192.0.2.1 id7 ana [04/Mar/2031:09:15:00 -0500] "PATCH /c HTTP/1.1" 500 7 "-" "-"' \
    '192.0.2.1 - bo [04/Mar/2031:09:15:01 -0500] "DELETE /c HTTP/1.1" 101 8 "" "GET /d [x] 200 9"' >users.log
  expect_report users.log "requests: 2" "clients: 1" "bytes: 15" "status 101: 1" "status 500: 1" "path /c: 2"
}

test_dash_size_counts_as_zero() {
  {
    entry 192.0.2.1 "GET / HTTP/1.1" 304 -
    entry 192.0.2.2 "GET / HTTP/1.1" 200 12345678
    entry 192.0.2.3 "GET / HTTP/1.1" 304 -
  } >access.log
  expect_report access.log "requests: 3" "clients: 3" "bytes: 12345678" "status 200: 1" "status 304: 2" "path /: 3"
  entry 192.0.2.2 "GET / HTTP/1.1" 200 5000000001 >>access.log
  expect_report access.log "requests: 4" "clients: 3" "bytes: 5012345679" "status 200: 2" "status 304: 2" "path /: 4"
}

test_top_three_paths_with_ties() {
  {
    visits 9 /beta
    visits 2 /Aside
    visits 9 /alpha
    visits 11 /most
    visits 9 /Zulu
  } >access.log
  expect_report access.log "requests: 40" "clients: 1" "bytes: 400" "status 200: 40" \
    "path /most: 11" "path /Zulu: 9" "path /alpha: 9"
  local path long
  for path in /a:b /a/b /a /a-b; do visits 1 "$path"; done >prefixes.log
  expect_report prefixes.log "requests: 4" "clients: 1" "bytes: 40" "status 200: 4" \
    "path /a: 1" "path /a-b: 1" "path /a/b: 1"
  # These paths are more than a pipe holds, which matters to a script that stops reading after three of them.
  printf -v long '%0500d' 0
  for path in {399..100}; do visits 1 "/$path/$long"; done >large.log
  expect_report large.log "requests: 300" "clients: 1" "bytes: 3000" "status 200: 300" \
    "path /100/$long: 1" "path /101/$long: 1" "path /102/$long: 1"
}

test_query_strings_are_dropped() {
  {
    visits 1 "/find?q=1"
    visits 2 "/a%20b"
    visits 1 "/find?next=/a?b"
    visits 1 /find
  } >access.log
  expect_report access.log "requests: 5" "clients: 1" "bytes: 50" "status 200: 5" "path /find: 3" "path /a%20b: 2"
  {
    visits 1 '*'
    visits 2 '/x\ty'
    visits 3 '/a:b,c;d=[e]|f#g?h'
  } >marks.log
  expect_report marks.log "requests: 6" "clients: 1" "bytes: 60" "status 200: 6" \
    'path /a:b,c;d=[e]|f#g: 3' 'path /x\ty: 2' 'path *: 1'
}

test_entry_without_a_request() {
  {
    entry 192.0.2.8 - 408 -
    visits 1 /
    entry 192.0.2.9 - 400 226
  } >access.log
  expect_report access.log "requests: 3" "clients: 3" "bytes: 236" \
    "status 200: 1" "status 400: 1" "status 408: 1" "path /: 1"
  entry 192.0.2.8 - 408 5 >pathless.log
  expect_report pathless.log "requests: 1" "clients: 1" "bytes: 5" "status 408: 1"
}

test_noise_and_missing_final_newline() {
  {
    visits 1 /a
    printf '\n%s\n' "logrotate: the file was turned over at 09:15 after 500 lines and 4096 bytes"
    printf '%s' "$(entry 192.0.2.2 "GET /a HTTP/1.1" 503 5)"
  } >"old access.log"
  expect_report "old access.log" "requests: 2" "clients: 2" "bytes: 15" "status 200: 1" "status 503: 1" "path /a: 2"
}

test_empty_log() {
  : >access.log
  expect_report access.log "requests: 0" "clients: 0" "bytes: 0"
  printf '%s\n' "" "  " "192.0.2.1 - - [04/Mar/2031:09:15:00 +0000] GET / HTTP/1.1 200 10" >noise.log
  expect_report noise.log "requests: 0" "clients: 0" "bytes: 0"
}

test_missing_file() {
  run absent.log
  assertEquals "the exit status" 1 "$status"
  assertEquals "standard output" "" "$output"
  assertNotEquals "standard error" "" "$errors"
  # A script that always fails must not earn this test.
  visits 1 / >access.log
  run access.log
  assertContains "the report on a file that exists" "$output" "requests: 1"
}
