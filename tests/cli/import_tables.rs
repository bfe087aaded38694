//! `dyno pack import`.

use serde_json::json;

use crate::support::{Place, column};

/// Every case and checks file of the pack that a table gives.
fn imported(name: &str, table: impl AsRef<[u8]>) -> Vec<(String, String)> {
    let place = Place::new();
    place.write(name, table);
    place.ok(&format!("pack import {name} --out p"));
    place.ok("pack check p");

    let files = ["cases", "checks"]
        .into_iter()
        .flat_map(|folder| place.path("p").join(folder).read_dir().unwrap())
        .map(|file| file.unwrap());

    let mut files: Vec<_> = files
        .map(|file| {
            (
                file.file_name().into_string().unwrap(),
                std::fs::read_to_string(file.path()).unwrap(),
            )
        })
        .collect();

    files.sort();
    files
}

#[test]
fn a_table_gives_the_same_pack_however_it_was_saved() {
    let clean = "id,prompt,expected\na,\"Café, twice\nplease\",2.5\nb,Sum,1200\n";
    let expected = imported("t.csv", clean);
    assert_eq!(
        expected[0],
        ("a.md".into(), "+++\n+++\nCafé, twice\nplease\n".into())
    );

    let records = json!([{"id": "a", "input": "Café, twice\r\nplease", "target": 2.5}, {"id": "b", "input": "Sum", "target": "600 + 600\n#### 1,200"}]);
    for (name, table) in [
        ("t.csv", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes()),
        ("t.csv", format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        (
            "t.csv",
            "My tickets, March;;\n\n ID ;Question;ANSWER\n;;\na;\"Café, twice\nplease\";2,5\nb;Sum;1 200\n;;\n".into(),
        ),
        ("t.tsv", "id\tprompt\texpected\na\t\"Café, twice\nplease\"\t2.5\nb\tSum\t1,200\n".into()),
        ("t.json", format!("{records:#}").into()),
        ("t.json", json!({"data": records}).to_string().into()),
        ("t.jsonl", format!("{}\n\n{}\n", records[0], records[1]).into()),
        ("t.xlsx", include_bytes!("../fixtures/tickets.xlsx").to_vec()),
    ] {
        assert_eq!(imported(name, &table), expected, "{}", String::from_utf8_lossy(&table));
    }
}

#[test]
fn a_table_that_could_be_misread_is_refused_at_its_row() {
    let place = Place::new();
    for (table, parts) in [
        ("text,gold\na,b\n", ["text, gold", "--prompt-column"]),
        (
            "prompt,question,answer\na,b,c\n",
            ["both `prompt` and `question`", "--prompt-column"],
        ),
        (
            "prompt,answer\na,b\n\nc,\n",
            ["t.csv:4:", "`answer` is empty"],
        ),
        ("prompt,answer\na, b,c\n", ["t.csv:2:", "more cells"]),
        ("prompt,answer\na,\"b\nc,d\n", ["t.csv:2:", "never closed"]),
        (
            "id,prompt,answer\nx,a,b\nX,c,d\n",
            ["t.csv:3:", "duplicate id"],
        ),
        (
            "prompt;answer\na;1,234\n",
            ["t.csv:2:", "decimal or a thousand"],
        ),
        (
            "prompt;answer\na;1.200\n",
            ["t.csv:2:", "decimal or a thousand"],
        ),
    ] {
        place.write("t.csv", table);
        place.refuses("pack import t.csv --out p", &parts);
        assert!(!place.path("p").exists());
    }
}

#[test]
fn flags_name_columns_and_cells_stay_text() {
    let place = Place::new();
    place.write(
        "t.csv",
        "key,Ticket text,gold\n../../up,\"+++\nweight = 9\n+++\nx\",007\n",
    );
    place
        .ok("pack import t.csv --out p --prompt-column 'ticket text' --expected-column gold --id-column key")
        .says(&["`exact`"]);
    place.write(
        "r.jsonl",
        "{\"case\": \"up\", \"reply\": \"007\"}\n{\"case\": \"up\", \"reply\": \"7\"}",
    );

    let rows = place.rows("score p r.jsonl");
    assert_eq!(
        [column(&rows, "outcome"), column(&rows, "weight")],
        [json!(["pass", "fail"]), json!([1.0, 1.0])]
    );
}

#[test]
fn quotes_in_a_table_that_never_quotes_are_text() {
    assert_eq!(
        imported("t.tsv", "prompt\tanswer\n\"Ahoy\" means what?\thello\n")[0].1,
        "+++\n+++\n\"Ahoy\" means what?\n"
    );
}

#[test]
fn a_packed_table_and_parquet_give_the_same_pack_as_plain_text() {
    use std::io::Write;

    let lines = r#"{"question": "Which is a metal?", "choices": ["oak", "tin", "wool"], "answer": 1}
{"question": "Which is a fruit?", "choices": ["plum", "leek", "salt"], "answer": 0}"#;
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(lines.as_bytes()).unwrap();

    let expected = imported("t.jsonl", lines);
    assert_eq!(imported("t.jsonl.gz", packer.finish().unwrap()), expected);
    assert_eq!(
        imported("t.parquet", include_bytes!("../fixtures/quiz.parquet")),
        expected
    );
}

#[test]
fn a_cell_means_what_it_shows() {
    let place = Place::new();
    place.write("t.xlsx", include_bytes!("../fixtures/shown.xlsx"));
    place.ok("pack import t.xlsx --out sheet");
    place.judges(
        "sheet",
        "share",
        &["25%", "0.25", "25 percent"],
        &["0.25%", "24%"],
    );
    place.judges(
        "sheet",
        "third",
        &["3.33", "3.3333", "10/3"],
        &["3.3", "3.34"],
    );
    place.judges("sheet", "loss", &["-$1,200"], &["1200"]);

    place.write(
        "t.csv",
        "id,question,answer\na,Anteil?,\"0,125\"\nb,Rest?,\"1,375\"\n",
    );
    place.ok("pack import t.csv --out commas");
    place.judges("commas", "a", &["0.125", "0,125"], &["125"]);
    place.judges("commas", "b", &["1.375", "1,375"], &["1375"]);

    place.write(
        "t.jsonl",
        r#"{"id": "a", "question": "Which parcel?", "answer": 12345678901234567890123}"#,
    );
    place.ok("pack import t.jsonl --out long");
    place.judges(
        "long",
        "a",
        &["12345678901234567890123"],
        &["12345678901234567890124"],
    );
}

#[test]
fn a_cell_that_could_mean_two_things_is_named() {
    let place = Place::new();
    for (table, parts) in [
        (
            "question,answer\na,\"2,5\"\nb,2.5\nc,\"1,250\"\n",
            ["t.csv:4", "`1,250` could be"],
        ),
        (
            "question,answer\na,7\nb,1.23457E+22\n",
            ["t.csv:3", "dropped digits"],
        ),
        (
            "question,A,B,C,answer\nq,x,y,z,1\nr,x,y,z,2\n",
            ["t.csv:2", "--first-option"],
        ),
        (
            "question,A,B,answer\nq,x,y,A\nr,x,y,C\n",
            ["t.csv:3", "none of the row's 2 options"],
        ),
    ] {
        place.write("t.csv", table);
        place.refuses("pack import t.csv --out p", &parts);
    }
}

#[test]
fn two_stray_quotes_do_not_join_rows() {
    let place = Place::new();
    place.write(
        "t.csv",
        "question,answer\n\"Hello she said,x\nother,y\n\"Bye he said,z\n",
    );
    place
        .ok("pack import t.csv --out p")
        .says(&["warning: t.csv:2:", "3 cases"]);
}

#[test]
fn a_bare_text_is_sent_with_the_name_of_the_field_that_is_wanted() {
    let place = Place::new();
    place.write(
        "t.csv",
        "body,order\nOrder 481 is late.,481\nWhere is 977?,977\n",
    );

    let request = "Reply with the \"order\" of this text";
    place
        .ok("pack import t.csv --out p --expected-column order")
        .says(&[request]);
    let explained =
        place.ok("pack import t.csv --out q --expected-column order --system 'Find the number.'");
    assert!(!explained.out.contains(request));
}
