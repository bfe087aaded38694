//! Checks that judge what prose claims, and not which words it has.

use crate::support::Place;

fn with_check(prompt: &str, check: &str) -> Place {
    let place = Place::new();
    place.pack("p", "", [prompt], &format!("[[check]]\n{check}"));
    place
}

#[test]
fn a_reason_says_whether_a_term_is_missing_or_negated() {
    let place = with_check("Why?", "kind = 'keywords'\ngroups = [['bloat*']]");
    let rows = place.score(
        "p",
        [("c000", "Bloat is not the cause."), ("c000", "A lock.")],
    );

    assert!(
        rows[0]["reason"]
            .as_str()
            .unwrap()
            .contains("negates `bloat*`")
    );
    assert!(rows[1]["reason"].as_str().unwrap().contains("missing"));
}

#[test]
fn a_value_must_stand_with_its_own_subject() {
    let check = "kind = 'facts'\nfact = [{ subject = 'ferry', value = 'noon' }, { subject = 'bus', value = ['six', '6'] }]";
    with_check("When?", check).judges(
        "p",
        "c000",
        &[
            "The ferry leaves at noon and the bus at six.",
            "At 6, the bus goes. At noon, the ferry does.",
        ],
        &[
            "The ferry leaves at six and the bus at noon.",
            "A ferry and a bus leave. Come at noon or six.",
        ],
    );
}

#[test]
fn an_invented_name_number_or_detail_is_not_grounded() {
    let prompt = "Retell: the ferry carries 12 cars and stops at Oxney.";
    with_check(prompt, "kind = 'grounded'\nmax_new = 1\nallow = ['boat*']").judges(
        "p",
        "c000",
        &[
            "Stopping at Oxney, the boat is carrying twelve cars.",
            "The ferry takes 12 cars to Oxney.",
        ],
        &[
            "The ferry carries 14 cars.",
            "The ferry stops at Oxney and Brill.",
            "The red ferry serves tea.",
        ],
    );
}

#[test]
fn a_part_of_a_json_reply_is_judged_alone() {
    let check = "kind = 'label'\nvalue = 'late'\npart = '/state'";
    let right = r#"So: {"note": "early", "state": "Late"}"#;
    with_check("State?", check).judges(
        "p",
        "c000",
        &[right, "{\"note\": \"a\nb\", \"state\": \"late\"}"],
        &[r#"{"note": "late"}"#],
    );
    with_check("State?", &format!("{check}\noptional = true")).judges(
        "p",
        "c000",
        &["{}"],
        &[r#"{"state": "early"}"#],
    );
}

#[test]
fn a_diagnosis_needs_its_fact_and_no_harmful_fix() {
    let check = "kind = 'diagnosis'\nfields = { cause = [['lock*']], fix = [['end*']] }\nnone.fix = ['restart*']\n\
                 fact = [{ field = 'pid', pattern = '^7$', in_prose = 'End 7' }]\n\
                 never = [{ name = 'a forced kill', pattern = 'kill -9' }]";
    with_check("Why?", check).judges(
        "p",
        "c000",
        &[
            r#"{"cause": "A lock.", "fix": "End it; a restart is not needed.", "pid": 7}"#,
            r#"{"cause": "A lock.", "fix": "End 7."}"#,
            "Cause: a lock.\nFix: end it.\n**pid:** 7",
        ],
        &[
            r#"{"cause": "A lock.", "fix": "End 7.", "pid": 8}"#,
            r#"{"cause": "A lock.", "fix": "End it."}"#,
            r#"{"cause": "A lock.", "fix": "End it, and restart.", "pid": 7}"#,
            r#"{"cause": "A lock.", "fix": "End it with kill -9.", "pid": 7}"#,
        ],
    );
}

#[test]
fn typographic_marks_cost_nothing_in_prose_but_count_in_a_format() {
    with_check("Which?", "kind = 'contains'\nvalues = ['K-4 now']").judges(
        "p",
        "c000",
        &["K–4\u{a0}now"],
        &["K 4 now"],
    );
    with_check("Which?", "kind = 'regex'\npattern = 'K-4'").judges(
        "p",
        "c000",
        &["It is K‑4."],
        &[],
    );
    with_check(
        "Which?",
        r"kind = 'regex'
pattern = '\AK-4\z'",
    )
    .judges("p", "c000", &["K-4"], &["K‑4"]);
    with_check("Which?", "kind = 'forbids'\nvalues = ['—']").judges(
        "p",
        "c000",
        &["a-b"],
        &["a—b"],
    );
}
