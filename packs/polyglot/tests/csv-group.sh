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

# expect_groups FILE GROUP_COLUMN VALUE_COLUMN LINE...
expect_groups() {
  local expected
  run "$1" "$2" "$3"
  shift 3
  printf -v expected '%s\n' group,count,mean,max "$@"
  assertEquals "the output" "$expected" "$output"
  assertEquals "the exit status" 0 "$status"
}

# expect_refusal FILE GROUP_COLUMN VALUE_COLUMN
expect_refusal() {
  run "$@"
  assertEquals "the exit status for: $*" 1 "$status"
  assertEquals "standard output for: $*" "" "$output"
  assertNotEquals "standard error for: $*" "" "$errors"
}

test_mean_and_maximum() {
  printf '%s\n' team,score red,9 blue,1 red,100 blue,0.5 red,20 blue,0.5 >data.csv
  expect_groups data.csv team score blue,3,0.67,1.00 red,3,43.00,100.00
  printf '%s\n' team,score big,1234567.89 small,0.08 big,7654321.01 small,0.09 small,0.09 >sizes.csv
  expect_groups sizes.csv team score big,2,4444444.45,7654321.01 small,3,0.09,0.09
}

test_columns_are_found_by_their_whole_name() {
  printf '%s\n' "unit price net,unit price,city code,city,old city,old unit price" \
    1,4,x,Oslo,p,7 2,6,y,Oslo,q,8 3,2.25,z,Lima,r,9 >"price list.csv"
  expect_groups "price list.csv" city "unit price" Lima,1,2.25,2.25 Oslo,2,5.00,6.00
  printf '%s\n' 'Key,key,cost (net),Cost (net)' A,key,1,2 B,key,3,4 >names.csv
  expect_groups names.csv key 'cost (net)' key,2,2.00,3.00
  expect_groups names.csv Key 'Cost (net)' A,1,2.00,2.00 B,1,4.00,4.00
  expect_groups names.csv 'cost (net)' 'cost (net)' 1,1,1.00,1.00 3,1,3.00,3.00
}

test_negative_values() {
  printf '%s\n' site,temp pole,-12.5 pole,-3.25 hill,-4 pole,-20 hill,1 >data.csv
  expect_groups data.csv site temp hill,2,-1.50,1.00 pole,3,-11.92,-3.25
  printf '%s\n' site,temp bay,-0.5 bay,-0.1 cape,0 cape,-1 >small.csv
  expect_groups small.csv site temp bay,2,-0.30,-0.10 cape,2,-0.50,0.00
}

test_empty_values_are_ignored_but_zero_counts() {
  printf '%s\n' key,n,note a,,x a,6, b,,y a,0,z c,0,w >data.csv
  expect_groups data.csv key n a,2,3.00,6.00 c,1,0.00,0.00
  printf '%s\n' key,n a, >none.csv
  expect_groups none.csv key n
  printf key,n >header.csv
  expect_groups header.csv key n
}

test_groups_are_in_byte_order() {
  printf '%s\n' area,n "north end,1" north,2 Wharf,3 9,4 10,5 "north end,3" >data.csv
  expect_groups data.csv area n 10,1,5.00,5.00 9,1,4.00,4.00 Wharf,1,3.00,3.00 north,1,2.00,2.00 "north end,2,2.00,3.00"
  printf '%s\n' area,n élan,1 zoo,2 Zoo,3 7,4 07,5 5%d,6 >names.csv
  expect_groups names.csv area n 07,1,5.00,5.00 5%d,1,6.00,6.00 7,1,4.00,4.00 Zoo,1,3.00,3.00 zoo,1,2.00,2.00 élan,1,1.00,1.00
}

test_line_ends_and_blank_lines() {
  printf 'n,key\r\n1,a\r\n\r\n5,b\r\n2,a' >crlf.csv
  expect_groups crlf.csv key n a,2,1.50,2.00 b,1,5.00,5.00
  printf 'key,n\na,1\n\na,4' >lf.csv
  expect_groups lf.csv key n a,2,2.50,4.00
  printf 'key,n\r\n\r\na,\r\na,3\r\nb,\r\n\r\n' >empty.csv
  expect_groups empty.csv key n a,1,3.00,3.00
}

test_missing_file_or_column() {
  printf '%s\n' key,amount a,1 >data.csv
  expect_groups data.csv key amount a,1,1.00,1.00
  expect_refusal absent.csv key amount
  expect_refusal data.csv region amount
  expect_refusal data.csv key price
  expect_refusal data.csv ke amount
  expect_refusal data.csv key Amount
  printf '%s\n' key,amount >header.csv
  expect_refusal header.csv key price
  : >empty.csv
  expect_refusal empty.csv key amount
}
