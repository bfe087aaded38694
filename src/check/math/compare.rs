//! Whether two answers are the same mathematics.

use num_complex::Complex64;

use super::form::{Amount, Form, as_words};
use super::spelling::tidy;

/// Room for the rounding of floats, and none for a rounded answer.
const PRECISION: f64 = 1e-12;
/// Above this, a float cannot tell a whole number from its neighbour.
const EXACT_BELOW: f64 = 9e15;

fn are_close(a: Complex64, b: Complex64) -> bool {
    let size = a.norm().max(b.norm());
    let are_whole = [a, b]
        .iter()
        .all(|own| own.im == 0.0 && own.re.fract() == 0.0)
        && size < EXACT_BELOW;
    a == b || (!are_whole && size.is_finite() && (a - b).norm() <= PRECISION * size)
}

fn same_amounts(expected: &Amount, given: &Amount) -> bool {
    let is_huge = expected.values[0].is_finite() && expected.values[0].norm() >= EXACT_BELOW;
    if is_huge && (expected.is_sum || given.is_sum) {
        return false;
    }

    let factors = given.unit.factors_into(expected.unit);
    factors
        .into_iter()
        .any(|factor| match (expected.literal, given.literal) {
            (Some(expected), Some(given)) if factor == 1.0 => expected.equals(given),
            _ => {
                let mut pairs = expected.values.iter().zip(&given.values);
                pairs.all(|(&expected, &given)| {
                    let is_lost_zero = |zero: Complex64, other: Complex64| {
                        zero.norm() == 0.0 && other.norm() < 1e-14
                    };
                    let given = if factor == 1.0 { given } else { given * factor };
                    are_close(expected, given)
                        || is_lost_zero(expected, given)
                        || is_lost_zero(given, expected)
                })
            }
        })
}

/// One side less the other, at each point.
fn difference(sides: &[Form]) -> Option<Vec<Complex64>> {
    let [Form::Amount(left), Form::Amount(right)] = sides else {
        return None;
    };
    Some(
        left.values
            .iter()
            .zip(&right.values)
            .map(|(left, right)| left - right)
            .collect(),
    )
}

/// `y = 2x + 3` is `4x - 2y = -6`.
fn are_multiples(expected: &[Form], given: &[Form]) -> bool {
    let Some((expected, given)) = difference(expected).zip(difference(given)) else {
        return false;
    };
    let ratios = Vec::from_iter(
        expected
            .iter()
            .zip(&given)
            .map(|(expected, given)| given / expected),
    );
    let varies = expected.iter().any(|value| *value != expected[0]);

    varies
        && ratios[0].norm() > 0.0
        && ratios
            .iter()
            .all(|ratio| (ratio - ratios[0]).norm() <= 1e-9 * ratios[0].norm())
}

fn match_in_any_order(expected: &[Form], given: &[Form]) -> bool {
    let mut unmatched = Vec::from_iter(given);
    let all_found = expected.iter().all(|own| {
        let found = unmatched.iter().position(|other| same(own, other));
        found.map(|index| unmatched.swap_remove(index)).is_some()
    });
    all_found && unmatched.is_empty()
}

fn same(expected: &Form, given: &Form) -> bool {
    use Form::{Equation, Ordered, Union, Unordered, Words};

    let last_sides_agree = |own: &[Form], other: &[Form]| {
        own.last()
            .zip(other.last())
            .is_some_and(|(a, b)| same(a, b))
    };
    match (expected, given) {
        (Form::Amount(expected), Form::Amount(given)) => same_amounts(expected, given),
        (Words(expected), Words(given)) => expected == given,
        (
            Ordered { brackets, items },
            Ordered {
                brackets: theirs,
                items: their_items,
            },
        ) => {
            brackets == theirs
                && items.len() == their_items.len()
                && items
                    .iter()
                    .zip(their_items)
                    .all(|(own, other)| same(own, other))
        }
        (Unordered(expected), Unordered(given)) | (Union(expected), Union(given)) => {
            match_in_any_order(expected, given)
        }
        (
            Equation { subject, sides },
            Equation {
                subject: theirs,
                sides: their_sides,
            },
        ) => {
            (subject.is_some() && subject == theirs && last_sides_agree(sides, their_sides))
                || are_multiples(sides, their_sides)
        }

        // `x = 5` is 5, and so is the end of a calculation.
        (
            Equation {
                subject: Some(_),
                sides,
            },
            _,
        ) => last_sides_agree(sides, std::slice::from_ref(given)),
        (_, Equation { subject, sides }) => {
            let is_calculation =
                difference(sides).is_none_or(|gaps| gaps.iter().all(|gap| gap.norm() < 1e-9));
            (subject.is_some() || is_calculation)
                && last_sides_agree(std::slice::from_ref(expected), sides)
        }

        // `x = 1, 2` lists two solutions, and `{5}` one.
        (Unordered(items), single) | (single, Unordered(items)) => {
            !items.is_empty() && items.iter().all(|item| same(single, item))
        }
        _ => false,
    }
}

/// As in `\sin 45° = ...`, whose left side dyno cannot work out.
fn ends_unreadable_calculation(expected: &str, given: &str) -> bool {
    let Some((calculation, result)) = given.split_once('=') else {
        return false;
    };
    (matches!(Form::of(calculation), Form::Words(_)) || tidy(calculation).contains('°'))
        && !calculation.contains(',')
        && same(&Form::of(expected), &Form::of(result))
}

pub fn are_equivalent(expected: &str, given: &str) -> bool {
    let [expected_text, given_text] = [expected, given].map(tidy);
    let is_one_letter = |text: &str| as_words(text).len() == 1;

    // Case counts in a formula, but not in the letter of an option.
    expected_text.replace(' ', "") == given_text.replace(' ', "")
        || (is_one_letter(&expected_text) && as_words(&expected_text) == as_words(&given_text))
        || same(&Form::of(expected), &Form::of(given))
        || ends_unreadable_calculation(expected, given)
}
