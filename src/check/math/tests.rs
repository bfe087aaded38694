use proptest::prelude::*;

use super::compare::are_equivalent;
use super::*;
use crate::record::Completion;

#[track_caller]
fn all_are(expected: bool, pairs: &[(&str, &str)]) {
    let misjudged = Vec::from_iter(
        pairs
            .iter()
            .filter(|(a, b)| are_equivalent(a, b) != expected),
    );
    assert!(misjudged.is_empty(), "{misjudged:#?}");
}

#[test]
fn one_value_in_two_spellings_is_equivalent() {
    all_are(
        true,
        &[
            (r"\frac{1}{2}", "0.5"),
            (r"\frac12", r"\dfrac{2}{4}"),
            (r"-\frac{3}{4}", r"\frac{-3}{4}"),
            (r"12\frac{3}{5}", "63/5"),
            (r"\frac{1}{3}", r"0.\overline{3}"),
            (r"5\sqrt{2}", r"\sqrt{50}"),
            (r"5\sqrt2", "5√2"),
            (r"\frac{\sqrt{3}}{3}", "1/sqrt(3)"),
            (r"\sqrt[3]{-8}", "-2"),
            (r"\frac{\pi}{2}", "π/2"),
            ("2^{10}", "1024"),
            ("10{,}000", "10000"),
            (r"50,\!625", "50,625"),
            ("6+9i", "3(3i+2)"),
            (r"\log_2 8", "3"),
            (r"\binom{5}{2}", "10"),
            ("x^2+2x+1", "(x+1)^2"),
            ("4a-2", "-2 + 4a"),
            (r"\cot x", r"\frac{\cos x}{\sin x}"),
            ("5", "x = 5"),
            ("x=5", "5"),
            ("1,-2", "x_1=-2, x_2=1"),
            (r"2\theta", r"\theta + \theta"),
            ("[1,2]", r"x\in[1,2]"),
            ("y = 2x + 3", "4x - 2y = -6"),
            (r"\sqrt{2}", r"\sqrt{2} \approx 1.41"),
            (r"\left( 3, \frac{\pi}{2} \right)", "(3, π/2)"),
            (r"(-\infty, 3]", r"x \le 3"),
            ("[1, 2)", r"1 \leq x < 2"),
            (r"x \in [-2,7]", "[-2, 7]"),
            (r"(-\infty,0) \cup (1,\infty)", r"x > 1 \text{ or } x < 0"),
            (r"\{1, 2, 3\}", "3, 1, 2"),
            ("1,-2", "x = -2 or x = 1"),
            (r"1 \pm \sqrt{2}", r"1-\sqrt2, 1+\sqrt2"),
            (r"\begin{pmatrix} 1/2 \\ 2 \end{pmatrix}", "(0.5, 2)"),
            (r"48^\circ", "48"),
            (r"25\%", "0.25"),
            (r"\$6", "6.00"),
            (r"864 \mbox{ inches}^2", "864 square inches"),
            (r"1.5 \text{ m}", "150 cm"),
            ("52_8", "52"),
            (r"\text{Evelyn}", "evelyn"),
            (r"\text{(C)}", "C"),
        ],
    );
}

#[test]
fn near_misses_are_not() {
    all_are(
        false,
        &[
            (r"\frac{1}{3}", "0.333"),
            ("3", r"3\pi"),
            ("2", r"7\sqrt{2}"),
            ("5", "y+5"),
            ("5", "2x = 5"),
            ("5", "5x"),
            ("2^{40}", "2^{40}-1"),
            ("2^{100}", "2^{100}+1"),
            ("52_8", "52_{10}"),
            ("5", "5 million"),
            ("3", "3 or 5"),
            ("x", "|x|"),
            ("x+1", "y+1"),
            ("x = 5", "y = 5"),
            ("y = 2x + 3", "y = 2x - 3"),
            ("(1, 2)", "(2, 1)"),
            ("(1, 2)", "[1, 2)"),
            ("1, 2", "1, 2, 3"),
            (r"5 \text{ cm}", "5 m"),
            (r"5 \text{ cm}^2", "5 cm"),
            (r"25\%", r"0.25\%"),
            ("10000000000000001", "10000000000000000"),
            (r"\text{east}", "seat"),
            (r"\infty", r"-\infty"),
        ],
    );
}

#[test]
fn the_final_answer_is_found_with_or_without_a_box() {
    let math = Math {
        value: r"5\sqrt{2}".into(),
    };
    let completion = Completion::default();
    let judge = |reply: &str| {
        math.judge(reply, &mut Reading::of(&completion))
            .err()
            .map(|fault| fault.cause)
    };

    for reply in [
        r"First \boxed{7}. No: \(\boxed{5\sqrt{2}}\), after 2 tries.",
        r"The answer is $5\sqrt{2}$, since $50 = 25 \cdot 2$.",
        "**Final answer:** 5√2",
        r"So the side is \(x = \sqrt{50}\).",
        "It is 5*sqrt(2).",
    ] {
        assert_eq!(judge(reply), None, "{reply}");
    }
    assert_eq!(judge(r"\boxed{5\sqrt{2}} or \boxed{5}"), Some(Cause::Wrong));
    assert_eq!(judge("I cannot tell."), Some(Cause::NoAnswer));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(17),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_product_equals_its_expansion_and_no_neighbour(a in 1..50i32, b in 1..50i32) {
        let product = format!("(x+{a})(x+{b})");
        let expanded = |constant: i32| format!("x^2 + {}x + {constant}", a + b);

        prop_assert!(are_equivalent(&product, &expanded(a * b)));
        prop_assert!(!are_equivalent(&product, &expanded(a * b + 1)));
    }

    #[test]
    fn any_text_is_equivalent_to_itself_and_nothing_panics(
        pieces in prop::collection::vec(
            prop::sample::select(vec![
                "(", ")", "{", "}", "[", "\\{", "\\}", "\\frac", "\\sqrt", "\\pm", "^", "_", "1", "0", "x", ",", "=", "<",
                "≥", "|", "!", "é", " ", "\\cup", "\\theta", "x_1", "\\approx", "-", "/", "%",
            ]),
            0..16,
        ),
    ) {
        let text = pieces.concat();
        prop_assert!(are_equivalent(&text, &text));
        are_equivalent(&text, "x = 1, 2");
        are_equivalent("(1, 2]", &text);
    }
}
