//! The `number` check.

use anyhow::{Context, Result};
use serde_json::Value;

use super::answer::Given;
use super::answer::final_number::{self, Final};
use super::answer::numeral::{Number, Numeral};
use super::{Fault, Judged, Keys, Reading, ReplyCheck, Unfairness, quoted, require};
use crate::record::Cause;
use crate::text::{pattern, plain};

/// Nobody writes this many decimals unasked.
const ENDLESS_DECIMALS: usize = 10;

struct FinalNumber {
    expected: Number,
    /// `value` has a percent sign.
    is_percent: bool,
    tolerance: f64,
    /// `1,250` may be 1.25, and `1.250` may be 1250.
    has_decimal_comma: bool,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let number = |value: Value| {
        let text = plain(&value);
        let number = Number::whole_text(&text).context("expected a number")?;
        Ok((number, text.trim().ends_with('%')))
    };
    let distance = |most: f64| {
        (most >= 0.0)
            .then_some(most)
            .context("it cannot be negative")
    };

    let (expected, is_percent) = keys.table.need_with("value", number)?;
    Ok(Box::new(FinalNumber {
        expected,
        is_percent,
        tolerance: keys.table.take_with("tolerance", distance)?.unwrap_or(0.0),
        has_decimal_comma: keys.flag("decimal_comma")?,
    }))
}

impl FinalNumber {
    fn is_met_by(&self, numeral: &Numeral, question: &str) -> bool {
        let asks_for_scaled =
            pattern!(r"(?i)\b(?:thousand|million|billion|trillion|hundred)s?\b").is_match(question);

        // 25% and 0.25 are one answer.
        let converted = match (self.is_percent, numeral.is_percent) {
            (true, false) => Some(numeral.value.real() * 100.0),
            (false, true) => Some(numeral.value.real() / 100.0),
            _ => None,
        };

        let readings = [
            Some(numeral.value),
            numeral.unscaled.filter(|_| asks_for_scaled),
            numeral
                .with_decimal_comma
                .filter(|_| self.has_decimal_comma),
            converted
                .filter(|_| self.is_percent || self.expected.real().abs() < 1.0)
                .map(Number::Real),
        ];
        readings
            .into_iter()
            .flatten()
            .any(|reading| reading.is_within(self.tolerance, self.expected))
    }
}

impl ReplyCheck for FinalNumber {
    fn judge(&self, reply: &str, reading: &mut Reading) -> Judged {
        let expected = format!(
            "{}{}",
            self.expected,
            if self.is_percent { "%" } else { "" }
        );

        match final_number::read(reply, reading.question, reading.cut_off) {
            Given::One(Final::Number(numeral)) => {
                let got = numeral.value;
                reading.extracted = Some(got.to_string());
                require(self.is_met_by(&numeral, reading.question), || {
                    Fault::wrong(format!(
                        "expected {expected}, but the final number is {got}"
                    ))
                })
            }
            Given::One(Final::Expression(text)) => Err(Fault::wrong(format!(
                "expected {expected}, but the answer is no plain number: {}",
                quoted(&text)
            ))),
            Given::Several(text) => Err(Fault::hedged(&expected, &text)),
            Given::Nothing => Err(Fault::new(
                Cause::NoAnswer,
                format!("expected {expected}, but the reply has no final number"),
            )),
        }
    }

    fn unfairness(&self, prompt: &str) -> Option<Unfairness> {
        let written = self.expected.to_string();
        let decimals = written.split_once('.')?.1.trim_start_matches('0').len();
        let is_asked_for =
            prompt.contains(&written) || prompt.contains("fraction") || prompt.contains("decimal");

        (decimals >= ENDLESS_DECIMALS && self.tolerance == 0.0 && !is_asked_for).then(|| {
            Unfairness::Likely(format!(
                "only a reply with every digit of {written} passes; add a `tolerance`"
            ))
        })
    }
}
