# shellcheck shell=bash

# expect_groups FILE GROUP_COLUMN VALUE_COLUMN LINE...
expect_groups() {
  local actual status=0
  actual=$(bash "$SOLUTION" "$1" "$2" "$3" </dev/null) || status=$?
  shift 3
  assertEquals "the output" "$(printf '%s\n' group,count,mean,max "$@")" "$actual"
  assertEquals "the exit status" 0 "$status"
}

# expect_refusal FILE GROUP_COLUMN VALUE_COLUMN
expect_refusal() {
  local actual status=0
  actual=$(bash "$SOLUTION" "$@" 2>errors </dev/null) || status=$?
  assertEquals "the exit status for: $*" 1 "$status"
  assertEquals "standard output for: $*" "" "$actual"
  assertNotEquals "standard error for: $*" "" "$(cat errors)"
}

test_mean_and_maximum() {
  printf '%s\n' team,score red,9 blue,1 red,100 blue,0.5 red,20 blue,0.5 >data.csv
  expect_groups data.csv team score blue,3,0.67,1.00 red,3,43.00,100.00
}

test_columns_are_found_by_their_whole_name() {
  printf '%s\n' "unit price net,unit price,city code,city,old city,old unit price" \
    1,4,x,Oslo,p,7 2,6,y,Oslo,q,8 3,2.25,z,Lima,r,9 >"price list.csv"
  expect_groups "price list.csv" city "unit price" Lima,1,2.25,2.25 Oslo,2,5.00,6.00
}

test_negative_values() {
  printf '%s\n' site,temp pole,-12.5 pole,-3.25 hill,-4 pole,-20 hill,1 >data.csv
  expect_groups data.csv site temp hill,2,-1.50,1.00 pole,3,-11.92,-3.25
}

test_empty_values_are_ignored_but_zero_counts() {
  printf '%s\n' key,n,note a,,x a,6, b,,y a,0,z c,0,w >data.csv
  expect_groups data.csv key n a,2,3.00,6.00 c,1,0.00,0.00
  printf '%s\n' key,n a, >none.csv
  expect_groups none.csv key n
}

test_groups_are_in_byte_order() {
  printf '%s\n' area,n "north end,1" north,2 Wharf,3 9,4 10,5 "north end,3" >data.csv
  expect_groups data.csv area n 10,1,5.00,5.00 9,1,4.00,4.00 Wharf,1,3.00,3.00 north,1,2.00,2.00 "north end,2,2.00,3.00"
}

test_line_ends_and_blank_lines() {
  printf 'n,key\r\n1,a\r\n\r\n5,b\r\n2,a' >crlf.csv
  expect_groups crlf.csv key n a,2,1.50,2.00 b,1,5.00,5.00
  printf 'key,n\na,1\n\na,4' >lf.csv
  expect_groups lf.csv key n a,2,2.50,4.00
}

test_missing_file_or_column() {
  printf '%s\n' key,amount a,1 >data.csv
  expect_groups data.csv key amount a,1,1.00,1.00
  expect_refusal absent.csv key amount
  expect_refusal data.csv region amount
  expect_refusal data.csv key price
}
