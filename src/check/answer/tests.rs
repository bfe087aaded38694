use proptest::prelude::*;

use super::Given;
use super::final_number::{self, Final};
use super::numeral::Number;
use super::option::{Options, letter};
use super::phrase::{bare, label_in, offered_by};

const GLASSES: &str = "A glass costs $5. Kylar buys 16 glasses. How much does he pay?";

/// The number, or `several`, `expression` or `nothing`.
fn number(reply: &str, question: &str, is_cut_off: bool) -> String {
    match final_number::read(reply, question, is_cut_off) {
        Given::One(Final::Number(numeral)) => numeral.value.to_string(),
        Given::One(Final::Expression(_)) => "expression".into(),
        Given::Several(_) => "several".into(),
        Given::Nothing => "nothing".into(),
    }
}

#[track_caller]
fn all_read(read: impl Fn(&str) -> String, examples: &[(&str, &str)]) {
    let misread = examples
        .iter()
        .filter(|(reply, expected)| read(reply) != *expected);
    let misread = Vec::from_iter(misread.map(|(reply, _)| format!("{reply:?} as {}", read(reply))));
    assert!(misread.is_empty(), "{misread:#?}");
}

#[test]
fn numbers_are_read_in_every_usual_spelling() {
    all_read(
        |reply| number(reply, "", false),
        &[
            ("It costs $1,204.50.", "1204.5"),
            ("The total is 15 000 euros.", "15000"),
            ("1'250'000", "1250000"),
            ("1.234.567,5", "1234567.5"),
            ("12,50,000 rupees", "1250000"),
            ("0,125", "0.125"),
            ("It is 1,200km", "1200"),
            ("\\boxed{12\\,500 \\text{ m}^{2}}", "12500"),
            ("\\boxed{1{,}200}", "1200"),
            ("The change is -$3", "-3"),
            ("It falls to −4", "-4"),
            ("It is − 4", "-4"),
            ("so –5", "-5"),
            ("It is negative 7.", "-7"),
            ("\\boxed{-\\dfrac{1}{4}}", "-0.25"),
            ("about .5", "0.5"),
            ("so...7", "7"),
            ("2.5e3", "2500"),
            ("3 × 10^4", "30000"),
            ("1.5 x 10⁻³ mol", "0.0015"),
            ("\\boxed{2 \\times 10^{3}}", "2000"),
            ("10^6", "1000000"),
            ("1.5 million", "1500000"),
            ("3/4 of it", "0.75"),
            ("2\\frac{1}{2}", "2.5"),
            ("2 1/2 cups", "2.5"),
            ("1½", "1.5"),
            ("¾", "0.75"),
            ("４２", "42"),
            ("Twenty-four.", "24"),
            ("The answer is twelve.", "12"),
            ("The area is 25 m^2, or 25 m2.", "25"),
            ("12345678901234567890123", "12345678901234567890123"),
        ],
    );
}

#[test]
fn the_last_mark_names_the_answer_and_a_remark_does_not() {
    all_read(
        |reply| number(reply, GLASSES, false),
        &[
            ("So \\boxed{\\frac{1}{2}} after 3 steps", "0.5"),
            ("#### 18\nThat took 2 steps", "18"),
            ("#### Step 1\nIt is 9", "9"),
            ("#### 1. Multiply\nIt is 9", "9"),
            ("#### Final Answer\n\n80\n\nIt took 2 steps.", "80"),
            ("The answer is 80, which is 20 less than 100.", "80"),
            ("The answer is 80 (about 74 euros).", "80"),
            ("Answer: 5 × 16 = 80", "80"),
            ("The answer is 80 = 5 × 16", "80"),
            (
                "**Answer:** For 16 glasses he pays **$80** at 1 shop.",
                "80",
            ),
            ("Answer: For 16 glasses he pays $80 in 2 coins.", "80"),
            ("The answer is 64. No, wait. The answer is 80.", "80"),
            ("\\boxed{64}\nThat was wrong. Final answer: 80", "80"),
            ("\\boxed{80}. The answer is consistent with 2 checks.", "80"),
            (
                "Answer: Half of them is 8 glasses. So he pays 8 × 10 = 80.",
                "80",
            ),
            ("{\"answer\": 80, \"steps\": 2}", "80"),
            ("5 × 16 = 80\nA: 80", "80"),
            (
                "#### 80\n\nQuestion: A jar has 9 beads. How many stay?\n#### 7",
                "80",
            ),
            (
                "He pays 80.\n\nQ: A jar has 9 beads. How many stay?\nA: 7",
                "80",
            ),
            (
                "Question: Kylar buys 16 glasses. How much?\nAnswer: 80",
                "80",
            ),
        ],
    );
}

#[test]
fn with_no_mark_what_was_asked_for_beats_what_was_given() {
    all_read(
        |reply| number(reply, GLASSES, false),
        &[
            ("Kylar pays $80 for his 16 glasses.", "80"),
            ("He pays 80. That covers all 16 glasses.", "80"),
            ("He pays **80** dollars. It took me 3 tries.", "80"),
            ("Half costs **40**. So he pays 80.", "80"),
            ("It comes to 80 (8 pairs at 10).", "80"),
            ("It comes to 80, because 2 cost 10.", "80"),
            ("1. Take 5.\n2. 5 * 16 = 80\n3. Done.", "80"),
            ("Two cost 10. So one costs 5.", "5"),
        ],
    );
}

#[test]
fn a_check_a_what_if_and_a_withdrawn_answer_do_not_count() {
    all_read(
        |reply| number(reply, GLASSES, false),
        &[
            ("He pays $80.\n\n**Check:** 80 / 4 = **20** ✓", "80"),
            ("Half is 40. Check: 8 × 5 = 40. So he pays 80.", "80"),
            ("80\n\nExplanation: there are 8 pairs.", "80"),
            (
                "The answer is 80. If they were on sale, the answer would be 64.",
                "80",
            ),
            (
                "He pays $80. Let me know if you want it for 20 glasses.",
                "80",
            ),
            (
                "The answer is 64. Wait, I misread the price. He pays $80.",
                "80",
            ),
            ("He pays 80 and Mo gets 95.", "80"),
            ("He pays more than $80.", "expression"),
            ("I cannot tell. It may depend on 2 things.", "nothing"),
        ],
    );
}

#[test]
fn a_hedge_a_denial_and_an_expression_are_not_the_number() {
    all_read(
        |reply| number(reply, "", false),
        &[
            ("40 or 42", "several"),
            ("The answer is either 40 or 42 apples.", "several"),
            ("It is between 40 and 42.", "several"),
            ("\\boxed{40} or \\boxed{42}", "several"),
            ("Answer: 40, 42", "several"),
            ("It takes 90 minutes, or 1.5 hours.", "90"),
            ("1/2 or 0.5", "0.5"),
            ("It rose from 40 to 42.", "42"),
            ("41, not 42", "41"),
            ("It isn't 42; it is 41.", "41"),
            ("The answer is not 42.", "nothing"),
            ("\\boxed{3\\pi}", "expression"),
            ("\\boxed{7\\sqrt{2}}", "expression"),
            ("\\boxed{y+5}", "expression"),
            ("\\boxed{2^5}", "expression"),
            ("\\boxed{\\frac{\\sqrt{3}}{2}}", "expression"),
            ("\\boxed{x = 5}", "5"),
            ("The radius is 1. The area is 3π.", "expression"),
            ("The answer is 6 × 7.", "expression"),
            ("pages 10-12", "expression"),
            ("1,2,3", "expression"),
        ],
    );
}

#[test]
fn a_reply_that_was_cut_off_has_a_number_only_if_it_marked_a_whole_one() {
    all_read(
        |reply| number(reply, "", true),
        &[
            ("Double 21 to get 42,", "nothing"),
            ("The answer is 4", "nothing"),
            ("The answer is 42. Let me", "42"),
            ("\\boxed{42}, since 21", "42"),
        ],
    );
}

#[test]
fn large_neighbouring_integers_differ() {
    let read = Number::whole_text("9007199254740993.0").unwrap();
    assert!(!read.equals(Number::Whole(9_007_199_254_740_992)));
}

#[test]
fn an_option_is_chosen_by_its_letter_or_its_text_and_never_guessed() {
    let texts = ["Mars", "Jupiter", "A gas cloud", "E. coli"].map(String::from);
    let options = Options::new(&texts, 1);
    let read = |reply: &str| match options.chosen_by(reply, "The largest planet is", false) {
        Given::One(index) => letter(index).to_string(),
        Given::Several(_) => "several".into(),
        Given::Nothing => "nothing".into(),
    };

    all_read(
        read,
        &[
            ("B", "B"),
            ("b)", "B"),
            ("**B**", "B"),
            ("B. Jupiter", "B"),
            ("Jupiter.", "B"),
            ("It is Jupiter, not Mars.", "B"),
            ("A planet is large. The answer is (B).", "B"),
            ("The answer is A. No, the answer is B.", "B"),
            ("\\boxed{\\text{(B)}}", "B"),
            ("**Answer:** B", "B"),
            ("Option A is wrong. Option B is correct.", "B"),
            ("I would choose B because it is big.", "B"),
            ("B\n\nWhy:\nA. Mars is small.\nC. No planet.", "B"),
            (
                "Answer: B\n\nQuestion: Which metal is liquid?\nAnswer: C",
                "B",
            ),
            ("The answer is A gas cloud.", "C"),
            ("The answer is E. coli", "D"),
            ("A or B", "several"),
            ("The answer is (A) and (B).", "several"),
            ("B. Mars", "several"),
            ("A. Mars\nB. Jupiter\nC. A gas cloud\nD. E. coli", "nothing"),
            ("The answer is not (A), (B), or (C).", "nothing"),
            ("A planet is a large body.", "nothing"),
            ("I cannot tell.", "nothing"),
            ("The answer is (H).", "nothing"),
        ],
    );
}

#[test]
fn a_label_is_given_alone_or_not_at_all() {
    let labels = ["billing", "shipping", "tech_support", "other", "no"].map(bare);
    let read = |reply: &str| match label_in(reply, "", &labels, false) {
        Given::One(index) => labels[index].clone(),
        Given::Several(_) => "several".into(),
        Given::Nothing => "nothing".into(),
    };

    all_read(
        read,
        &[
            ("“Billing.”", "billing"),
            ("**BILLING**", "billing"),
            ("Tech support", "tech support"),
            ("Category: billing", "billing"),
            ("It is about billing.", "billing"),
            ("This is not shipping but billing.", "billing"),
            ("Billing. The shipping went well.", "billing"),
            (
                "Billing, because the shipping was charged twice.",
                "billing",
            ),
            ("Shipping is named, but it is **billing**.", "billing"),
            ("No, it is fine.", "no"),
            ("billing or shipping", "several"),
            ("billing, shipping", "several"),
            ("billing\nshipping", "several"),
            ("Not billing.", "nothing"),
            ("There is no way to tell from other tickets.", "nothing"),
            ("rebilling", "nothing"),
            (
                r#"{"category": "billing", "why": "shipping was charged"}"#,
                "billing",
            ),
            (
                "It is a billing matter, since shipping was charged twice.",
                "billing",
            ),
            ("Category: refunds\nIt is close to billing.", "nothing"),
            ("I'm sorry, I can't see your billing data.", "nothing"),
            ("Billing can be ruled out.", "nothing"),
        ],
    );
}

#[test]
fn an_open_answer_is_offered_only_where_the_reply_commits_to_it() {
    let offers = |reply: &str| {
        offered_by(reply, "")
            .contains(&"lima".to_owned())
            .to_string()
    };
    all_read(
        offers,
        &[
            ("**Lima**.", "true"),
            ("The capital of Peru is Lima.", "true"),
            ("Let me think.\nAnswer: Lima", "true"),
            ("Lima. It lies on the coast of Peru.", "true"),
            ("It is not Lima.", "false"),
            ("Cusco or Lima", "false"),
            ("Lima\nCusco", "false"),
            ("Cusco, which is far from Lima", "false"),
        ],
    );
}

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(17),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_marked_integer_is_read_whatever_its_grouping(
        value in any::<i64>(),
        separator in prop::sample::select(vec!["", ",", " ", "{,}", "\\,", "\u{202f}"]),
        form in prop::sample::select(vec!["\\boxed{N}", "The answer is N.", "#### N", "Answer: **N** in 3 steps"]),
    ) {
        let digits = value.unsigned_abs().to_string();
        let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
        let sign = if value < 0 { "−" } else { "" };
        let written = format!("{sign}{}", crate::text::join(groups, separator));

        prop_assert_eq!(number(&form.replace('N', &written), "", false), value.to_string());
    }

    #[test]
    fn no_reply_makes_a_reader_panic(
        pieces in prop::collection::vec(
            prop::sample::select(vec![
                "\\boxed{", "}", "Answer:", " is ", "####", "\n", "**", "(", ")", "é", "½", "²", "1", ",", ".", " ", "-",
                "or", "A", "Question:", "?", "/0", "e999", "=", "<answer>", "</answer>", "。", "\\frac",
            ]),
            0..24,
        ),
        is_cut_off in any::<bool>(),
    ) {
        let reply = pieces.concat();
        let labels = ["a".to_owned(), "é".to_owned()];

        let _ = final_number::read(&reply, &reply, is_cut_off);
        let _ = Options::new(&labels, 0).chosen_by(&reply, "", is_cut_off);
        let _ = label_in(&reply, "", &labels, is_cut_off);
        prop_assert!(!offered_by(&reply, "").is_empty());
    }
}
