# shellcheck shell=bash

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
  local actual status=0
  actual=$(bash "$SOLUTION" "$1" </dev/null) || status=$?
  shift
  assertEquals "the report" "$(printf '%s\n' "$@")" "$actual"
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
}

test_dash_size_counts_as_zero() {
  {
    entry 192.0.2.1 "GET / HTTP/1.1" 304 -
    entry 192.0.2.2 "GET / HTTP/1.1" 200 12345678
    entry 192.0.2.3 "GET / HTTP/1.1" 304 -
  } >access.log
  expect_report access.log "requests: 3" "clients: 3" "bytes: 12345678" "status 200: 1" "status 304: 2" "path /: 3"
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
}

test_query_strings_are_dropped() {
  {
    visits 1 "/find?q=1"
    visits 2 "/a%20b"
    visits 1 "/find?next=/a?b"
    visits 1 /find
  } >access.log
  expect_report access.log "requests: 5" "clients: 1" "bytes: 50" "status 200: 5" "path /find: 3" "path /a%20b: 2"
}

test_entry_without_a_request() {
  {
    entry 192.0.2.8 - 408 -
    visits 1 /
    entry 192.0.2.9 - 400 226
  } >access.log
  expect_report access.log "requests: 3" "clients: 3" "bytes: 236" \
    "status 200: 1" "status 400: 1" "status 408: 1" "path /: 1"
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
}

test_missing_file() {
  local actual status=0
  actual=$(bash "$SOLUTION" absent.log 2>errors </dev/null) || status=$?
  assertEquals "the exit status" 1 "$status"
  assertEquals "standard output" "" "$actual"
  assertNotEquals "standard error" "" "$(cat errors)"
  # A script that always fails must not earn this test.
  visits 1 / >access.log
  assertContains "the report on a file that exists" "$(bash "$SOLUTION" access.log </dev/null)" "requests: 1"
}
