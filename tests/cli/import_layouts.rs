//! `dyno pack import` finds what each column of a table is for.

use serde_json::{Value, json};

use crate::support::server::{Server, chat_reply};
use crate::support::{Place, column};

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// A place with the pack `p`, made from this table.
#[track_caller]
fn imported(name: &str, table: &str, flags: &str) -> Place {
    let place = Place::new();
    place.write(name, table);
    place.ok(&format!("pack import {name} --out p {flags}"));
    place.ok("pack check p");
    place
}

/// The messages that a server gets for a case, as `role: content`.
fn sent(place: &Place, case: &str) -> Vec<String> {
    let server = Server::start(|_, _| chat_reply("x", 1));
    place.ok(&format!("run p --case '{case}' -m {}#m", server.url));

    let request = server.requests().pop().unwrap();
    let messages = request.body["messages"].as_array().unwrap().iter();
    messages
        .map(|own| {
            format!(
                "{}: {}",
                own["role"].as_str().unwrap(),
                own["content"].as_str().unwrap()
            )
        })
        .collect()
}

#[test]
fn options_are_lettered_whichever_way_the_table_gives_them() {
    let record = |options: Value, answer: Value| {
        lines(&[json!({"question": "Which is a metal?", "choices": options, "answer": answer})])
    };
    let list = json!(["oak", "tin", "wool"]);

    for (name, table, flags) in [
        (
            "t.csv",
            ",Question,A,B,C,D,Answer\n0,Which is a metal?,oak,tin,wool,,b\n".to_owned(),
            "",
        ),
        (
            "t.csv",
            "question,option1,option2,option3,answer\nWhich is a metal?,oak,tin,wool,2\n"
                .to_owned(),
            "",
        ),
        (
            "t.csv",
            "question,options,answer\nWhich is a metal?,['oak' 'tin' 'wool'],tin\n".to_owned(),
            "",
        ),
        (
            "t.csv",
            "Which is a metal?,oak,tin,wool,B\n".to_owned(),
            "--no-header",
        ),
        ("t.jsonl", record(list.clone(), json!(1)), ""),
        (
            "t.jsonl",
            record(list.clone(), json!(2)),
            "--first-option 1",
        ),
        (
            "t.jsonl",
            record(json!(["(A) oak", "(B) tin", "(C) wool"]), json!("(B)")),
            "",
        ),
        (
            "t.jsonl",
            record(json!({"text": list, "label": ["1", "2", "3"]}), json!("2")),
            "",
        ),
    ] {
        let place = imported(name, &table, flags);
        let prompt = place.read("p/cases/case-001.md");
        assert!(
            prompt.ends_with("Which is a metal?\n\nA. oak\nB. tin\nC. wool\n"),
            "{table}\n{prompt}"
        );
        place.judges(
            "p",
            "case-001",
            &["Answer: B", "Tin."],
            &["A", "wool", "B or C"],
        );
    }
}

#[test]
fn a_table_with_no_header_is_told_so() {
    let place = Place::new();
    place.write(
        "t.csv",
        "Which is a metal?,oak,tin,B\nWhich is a fruit?,plum,leek,A\n",
    );
    place.refuses("pack import t.csv --out p", &["no header", "--no-header"]);
}

#[test]
fn a_context_and_an_instruction_go_before_the_question() {
    let story = json!({"ID": "a", "Body": "A bus had 19 riders; 4 left.", "Question": "How many stay?", "Answer": 15.0});
    let place = imported("t.jsonl", &lines(&[story]), "--system 'Be brief.'");
    assert_eq!(
        sent(&place, "a"),
        [
            "system: Be brief.",
            "user: A bus had 19 riders; 4 left.\n\nHow many stay?"
        ]
    );

    let place = imported(
        "t.csv",
        "id,instruction,input,output\na,Give the plural,cat,cats\nb,Say hi,,hi\n",
        "",
    );
    assert_eq!(sent(&place, "a"), ["user: Give the plural\n\ncat"]);
    assert_eq!(sent(&place, "b"), ["user: Say hi"]);
}

#[test]
fn a_chat_is_sent_as_it_was_logged_up_to_its_last_answer() {
    let turns = [
        ("system", "Route it."),
        ("human", "Hi"),
        ("gpt", "Yes?\n+++"),
        ("human", "Lost parcel"),
        ("gpt", "shipping"),
    ];
    let turns = turns.map(|(from, value)| json!({"from": from, "value": value}));
    let place = imported(
        "t.json",
        &json!([{"id": "log/1", "conversations": turns}]).to_string(),
        "",
    );

    assert_eq!(
        sent(&place, "log/1"),
        [
            "system: Route it.",
            "user: Hi",
            "assistant: Yes?\n+++",
            "user: Lost parcel"
        ]
    );
    place.judges("p", "log/1", &["Shipping."], &["billing"]);
}

#[test]
fn any_answer_of_a_list_is_right_unless_a_list_is_asked_for() {
    let place = imported(
        "t.jsonl",
        &lines(&[json!({"id": "a", "input": "Big Apple?", "target": ["NYC", "New York"]})]),
        "",
    );
    place.judges("p", "a", &["nyc", "New York."], &["York"]);

    let place = imported(
        "t.jsonl",
        &lines(&[json!({"id": "a", "input": "List as JSON.", "target": ["x", "y"]})]),
        "",
    );
    place.judges("p", "a", &[r#"["x","y"]"#], &["x"]);
}

#[test]
fn the_check_suits_the_answers() {
    let long = "Thank you for writing. We have refunded the second charge, and the money should reach your card within \
                five working days. Please tell us if it does not.";

    for (answers, kind) in [
        (["54", "5\\sqrt{2}"], "math"),
        (["3/4", "12"], "number"),
        (["Lima", "Oslo"], "label"),
        (["ls -l | wc -l", "du -sh *"], "exact"),
        ([long, long], "judge"),
    ] {
        let place = Place::new();
        let records = [0, 1]
            .map(|row| json!({"question": format!("Question {row}?"), "answer": answers[row]}));
        place.write("t.jsonl", lines(&records));
        place
            .ok("pack import t.jsonl --out p")
            .says(&[&format!("checked with `{kind}`")]);
        place.ok("pack check p");
    }
}

#[test]
fn labels_stand_once_and_the_model_is_told_them() {
    let place = imported(
        "t.csv",
        "id,text,label,topic\na,Charged twice,Billing,x\nb,Lost,shipping,x\n",
        "",
    );

    assert!(
        place
            .read("p/pack.toml")
            .contains(r#"labels = ["Billing", "shipping"]"#)
    );
    assert!(sent(&place, "a")[0].ends_with("nothing else: Billing, shipping."));
    place.judges(
        "p",
        "a",
        &["It is about billing."],
        &["billing or shipping"],
    );
    assert_eq!(place.score("p", [("a", "billing")])[0]["tier"], "x");
}

#[test]
fn promptfoos_assertions_become_checks_and_a_common_one_stands_once() {
    let table = "id,question,__expected1,__expected2\na,Greet me.,icontains:hola,not-contains:sorry\nb,Fruit?,\"contains-any: fig, plum\",not-contains:sorry\n";
    let place = imported("t.csv", table, "");

    assert!(
        place.read("p/pack.toml").contains("sorry")
            && !place.read("p/checks/a.toml").contains("sorry")
    );
    place.judges("p", "a", &["Hola, amiga."], &["icontains", "Hola, sorry"]);
    place.judges("p", "b", &["A plum."], &["A pear."]);

    place.write("t.csv", "question,__expected\nq,similar(0.8):hello\n");
    place.refuses(
        "pack import t.csv --out q",
        &["t.csv:2", "no check for `similar"],
    );
}

#[test]
fn mbpps_assertions_are_the_tests_and_saved_samples_keep_their_own_names() {
    let place = Place::equipped("algorithms");
    let tests = ["assert triple(2) == 6", "assert triple(0) == 0"];
    let task = json!({"task_id": "Own/7", "text": "Triple a number.", "code": "def triple(n):\r\n    return 3 * n", "test_list": tests});
    place.write("t.jsonl", lines(&[task]));
    place
        .ok("pack import t.jsonl --out p")
        .says(&["Name the function `triple`"]);
    place.ok("pack check p");

    let samples = ["n * 3", "n + 4"].map(|body| json!({"task_id": "Own/7", "completion": format!("def triple(n):\n    return {body}")}));
    place.write("samples.jsonl", lines(&samples));
    assert_eq!(
        column(&place.rows("score p samples.jsonl"), "outcome"),
        json!(["pass", "partial"])
    );
}

#[test]
fn ids_that_differ_only_in_what_a_path_cannot_hold_stay_apart() {
    let place = imported("t.csv", "id,question,answer\na/b,One?,1\na-b,Two?,2\n", "");
    place.judges("p", "a/b", &["1"], &["2"]);
    place.judges("p", "a-b", &["2"], &["1"]);
}

#[test]
fn a_column_that_the_answers_need_stops_the_import_until_a_template_places_it() {
    let place = Place::new();
    for table in [
        "id,question,Raw mail,answer\na,Who signs?,Best wishes from your friend Ann,Ann\nb,Who writes?,Bo says hello to you all,Bo\n",
        "id,question,Raw mail,answer\na,Is it spam?,Win,yes\nb,Is it spam?,Hi,no\n",
        "id,question,Raw mail,answer\na,Which?,a) tin b) oak,A\nb,And now?,a) oak b) tin,B\n",
    ] {
        place.write("t.csv", table);
        place.refuses(
            "pack import t.csv --out p",
            &["`Raw mail`", "{{ raw_mail }}"],
        );
    }

    place.refuses(
        "pack import t.csv --out p --prompt '{{ raw_mial }}'",
        &["did you mean `raw_mail`"],
    );
    place.ok(r#"pack import t.csv --out p --prompt '{{ question }}\n{{ row["Raw mail"] }}'"#);
    assert_eq!(sent(&place, "a"), ["user: Which?\na) tin b) oak"]);
}

#[test]
fn the_import_ends_with_the_first_case_its_check_and_what_it_left_out() {
    let place = Place::new();
    place.write(
        "t.csv",
        "id,question,answer,author,\na,Two and two?,4,me,x\n",
    );
    place.ok("pack import t.csv --out p").says(&[
        "checked with `number`",
        "  user:\n    Two and two?",
        "Left out: `author`, column 5.",
    ]);
}

#[test]
fn pack_check_flags_a_case_that_no_reply_could_fairly_pass() {
    let place = Place::new();
    place.pack(
        "p",
        "",
        ["Which is a metal?"],
        "[[check]]\nkind = 'choice'\nvalue = 'B'\n",
    );
    place
        .dyno("pack check p")
        .exits(1)
        .says(&["c000.md", "does not show"]);

    place.write(
        "t.csv",
        "id,question,answer\na,Two and two?,4\nb,Two and two?,5\n",
    );
    place
        .ok("pack import t.csv --out twins")
        .says(&["1 case may be unfair"]);
    place
        .dyno("pack check twins")
        .exits(1)
        .says(&["b.md", "same prompt and another answer"]);
}

#[test]
fn an_update_takes_the_tables_changes_and_keeps_the_users() {
    let place = imported(
        "t.csv",
        "id,mail,label\na,One,x\nb,Two,y\nc,Three,x\nd,Four,y\n",
        "--prompt 'Mail: {{ mail }}'",
    );
    place.write("p/cases/a.md", "My own words.\n");
    place.write("p/cases/b.md", "My other words.\n");
    place.write(
        "p/pack.toml",
        place
            .read("p/pack.toml")
            .replace("trials = 1", "trials = 3"),
    );

    place.write(
        "t.csv",
        "id,mail,label\na,One,y\nb,Two again,x\nc,Three again,x\ne,Five,z\n",
    );
    place.refuses("pack import t.csv --out p", &["--update"]);
    place.ok("pack import t.csv --out p --update").says(&[
        "Added: 1 (e)",
        "Changed: 2 (a, c)",
        "the table differs: 1 (b)",
        "no longer has them: 1 (d)",
    ]);

    assert_eq!(place.read("p/cases/a.md"), "My own words.\n");
    assert!(place.read("p/cases/c.md").ends_with("Mail: Three again\n"));
    assert!(place.read("p/pack.toml").contains("trials = 3"));
    for (case, label) in [("a", "y"), ("b", "y"), ("e", "z")] {
        place.judges("p", case, &[label], &["x"]);
    }

    place.ok("pack freeze p");
    place.write("t.csv", "id,mail,label\nf,Six,z\ng,Seven,y\nh,Eight,x\n");
    place.refuses(
        "pack import t.csv --out p --update",
        &["frozen", "`version`"],
    );
    assert!(!place.path("p/cases/f.md").exists());
}

#[test]
fn rows_with_no_id_keep_their_cases_when_rows_are_put_before_them() {
    let place = imported("t.csv", "question,answer\nOne?,1\nTow?,2\nThree?,3\n", "");
    place.write(
        "t.csv",
        "question,answer\nZero?,0\nOne?,1\nTwo?,2\nThree?,3\n",
    );
    place
        .ok("pack import t.csv --out p --update")
        .says(&["Added: 1 (case-004)", "Changed: 1 (case-002)"]);
    place
        .ok("pack import t.csv --out p --update")
        .says(&["No case has changed."]);
}
