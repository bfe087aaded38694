//! The `number` check.

use anyhow::{Context, Result};
use serde_json::Value;

use super::forms::Number;
use super::{Fault, Judged, Keys, Reading, ReplyCheck, require};
use crate::record::Cause;
use crate::text::plain;

/// What the last `\boxed{...}` holds.
fn boxed(text: &str) -> Option<&str> {
    let (_, rest) = text.rsplit_once("\\boxed{")?;
    let mut depth = 1;
    let closes = |c: char| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    };
    rest.find(closes).map(|end| &rest[..end])
}

/// In a reply that was cut off, the last number is a step of the working, so only a marked one counts.
fn final_number(reply: &str, cut_off: bool) -> Option<Number> {
    // LaTeX's and typographers' ways to group thousands.
    let reply = ["{,}", ",\\!", "\\,", "\u{202f}", "\u{2009}"]
        .iter()
        .fold(reply.to_owned(), |reply, separator| {
            reply.replace(separator, ",")
        });

    // A Markdown heading starts with #### too, but holds more than a number.
    let marked = || {
        reply
            .lines()
            .rev()
            .find_map(|line| Number::whole_text(line.rsplit_once("####")?.1))
    };

    boxed(&reply)
        .and_then(|inside| Number::all_in(inside).pop())
        .or_else(marked)
        .or_else(|| Number::all_in(&reply).pop().filter(|_| !cut_off))
}

struct FinalNumber {
    expected: Number,
    tolerance: f64,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let number = |value: Value| Number::whole_text(&plain(&value)).context("expected a number");
    let distance = |most: f64| {
        (most >= 0.0)
            .then_some(most)
            .context("it cannot be negative")
    };

    Ok(Box::new(FinalNumber {
        expected: keys.table.need_with("value", number)?,
        tolerance: keys.table.take_with("tolerance", distance)?.unwrap_or(0.0),
    }))
}

impl ReplyCheck for FinalNumber {
    fn judge(&self, reply: &str, reading: &mut Reading) -> Judged {
        let expected = self.expected;
        let Some(got) = final_number(reply, reading.cut_off) else {
            let reason =
                format!("expected {expected}, but the reply has no final number in digits");
            return Err(Fault::new(Cause::NoAnswer, reason));
        };

        reading.extracted = Some(got.to_string());
        require(got.is_within(self.tolerance, expected), || {
            Fault::wrong(format!(
                "expected {expected}, but the final number is {got}"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_final_number_is_read_as_a_person_would() {
        for (reply, expected) in [
            ("3 boxes of 4 make **12**.", 12.0),
            ("It costs $1,204.50.", 1204.5),
            ("The change is -$3", -3.0),
            ("It falls to −4", -4.0),
            ("pages 10-12", 12.0),
            ("1,2,3", 3.0),
            ("12,3456", 3456.0),
            ("about .5", 0.5),
            ("It is 1,200km", 1200.0),
            ("\\boxed{12\\,500 \\text{ m}^{2}}", 12500.0),
            ("so –5", -5.0),
            ("2\\frac{1}{2}", 2.5),
            ("so...7", 7.0),
            ("3/4 of it", 0.75),
            ("2.5e3", 2500.0),
            ("The area is 25 m^2, or 25 m2.", 25.0),
            ("So \\boxed{\\frac{1}{2}} after 3 steps", 0.5),
            ("\\boxed{1{,}200}", 1200.0),
            ("#### 18\nThat took 2 steps", 18.0),
            ("#### Step 1\nIt is 9", 9.0),
        ] {
            assert_eq!(
                final_number(reply, false).map(Number::real),
                Some(expected),
                "{reply}"
            );
        }
    }

    #[test]
    fn a_reply_that_was_cut_off_has_a_final_number_only_if_it_marked_one() {
        assert_eq!(final_number("Double 21 to get 42,", true), None);
        assert_eq!(
            final_number("\\boxed{42}, since 21", true),
            Some(Number::Whole(42))
        );
    }

    #[test]
    fn large_neighbouring_integers_differ() {
        assert!(
            !final_number("9007199254740993", false)
                .unwrap()
                .is_within(0.0, Number::Whole(9_007_199_254_740_992))
        );
    }
}
