//! Money, dates and schedules, read the same way in a check and in a reply.

use std::sync::LazyLock;

use jiff::civil::Date;
use regex::Regex;
use serde_json::Value;

use super::answer::numeral::Number;

/// An amount such as `12.5`, `"$1,204.50"` or `"41.20 EUR"`.
pub fn cents(amount: &Value) -> Option<i128> {
    let text = crate::text::plain(amount);
    let number = Number::whole_text(text.trim().trim_matches(|c: char| c.is_ascii_uppercase()))?;
    Some((number.real() * 100.0).round())
        .filter(|cents| cents.abs() < 1e24)
        .map(|cents| cents as i128)
}

/// A day in a form that cannot be misread: 03/04/2031 is none.
pub fn date(text: &str) -> Option<Date> {
    static ORDINAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([0-9])(st|nd|rd|th)\b").expect("a valid pattern"));
    let words = ORDINAL
        .replace_all(text.trim(), "$1")
        .replace([',', '.'], "");
    let spelled = || {
        ["%d %B %Y", "%B %d %Y", "%d %b %Y", "%b %d %Y", "%Y/%m/%d"]
            .iter()
            .find_map(|form| Date::strptime(form, &words).ok())
    };

    text.trim()
        .trim_end_matches('Z')
        .parse()
        .ok()
        .or_else(spelled)
        .filter(|date: &Date| date.year() >= 1000)
}

/// The minutes, hours, days, months and weekdays of a cron schedule, as bit sets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    fields: [u64; 5],
    /// cron fires when either kind of day matches, unless one of the two fields starts with `*`.
    either_day: bool,
}

impl Schedule {
    pub fn parse(text: &str) -> Option<Schedule> {
        const MONTHS: &str = "--- jan feb mar apr may jun jul aug sep oct nov dec";
        const BOUNDS: [(u32, u32, &str); 5] = [
            (0, 59, ""),
            (0, 23, ""),
            (1, 31, ""),
            (1, 12, MONTHS),
            (0, 7, "sun mon tue wed thu fri sat"),
        ];

        let text = text.to_lowercase();
        let written: [&str; 5] = text
            .split_whitespace()
            .collect::<Vec<_>>()
            .try_into()
            .ok()?;
        let mut fields = [0; 5];

        for ((field, bits), (least, most, names)) in written.iter().zip(&mut fields).zip(BOUNDS) {
            let value = |word: &str| {
                word.parse()
                    .ok()
                    .or_else(
                        || Some(names.split_whitespace().position(|name| name == word)? as u32),
                    )
                    .filter(|n| (least..=most).contains(n))
            };

            for item in field.split(',') {
                let (range, step) = item
                    .split_once('/')
                    .map_or((item, None), |(range, step)| (range, Some(step)));
                let (first, last) = match range.split_once('-') {
                    _ if range == "*" => (least, most),
                    Some((first, last)) => {
                        (value(first)?, if last == "sun" { 7 } else { value(last)? })
                    }
                    None => (
                        value(range)?,
                        if step.is_some() { most } else { value(range)? },
                    ),
                };

                let step = step
                    .map_or(Some(1), |step| step.parse().ok())
                    .filter(|&step| step > 0 && first <= last)?;
                *bits |= (first..=last)
                    .step_by(step)
                    .fold(0u64, |bits, n| bits | 1 << n);
            }
        }

        fields[4] = (fields[4] | fields[4] >> 7) & 0x7f;
        Some(Schedule {
            fields,
            either_day: !written[2].starts_with('*') && !written[4].starts_with('*'),
        })
    }

    pub fn fires_with(&self, other: &Schedule) -> bool {
        let on = |schedule: &Schedule, day: u32, weekday: u32| {
            let by_day = schedule.fields[2] >> day & 1 == 1;
            let by_weekday = schedule.fields[4] >> weekday & 1 == 1;
            if schedule.either_day {
                by_day || by_weekday
            } else {
                by_day && by_weekday
            }
        };

        [0, 1, 3]
            .iter()
            .all(|&field| self.fields[field] == other.fields[field])
            && (1..=31)
                .all(|day| (0..7).all(|weekday| on(self, day, weekday) == on(other, day, weekday)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedules_are_compared_by_when_they_fire() {
        let same = |a, b| {
            Schedule::parse(a)
                .unwrap()
                .fires_with(&Schedule::parse(b).unwrap())
        };
        assert!(
            same("*/15 9-17 * * 1-5", "0,15,30,45 9-17 * * MON-FRI")
                && same("0 0 * * 0", "0 0 * * 7")
        );
        assert!(!same("0 0 * * 1", "0 0 1-31 * 1") && !same("30 6 * * *", "6 3 * * *"));
        assert_eq!(
            Schedule::parse("0 24 * * *").or(Schedule::parse("*/0 * * * *")),
            None
        );
    }

    #[test]
    fn dates_are_read_only_where_they_cannot_be_misread() {
        for text in [
            "2031-03-04",
            "4 March 2031",
            "March 4th, 2031",
            "Mar. 4, 2031",
            "2031-03-04T00:00:00Z",
        ] {
            assert_eq!(date(text), Some(jiff::civil::date(2031, 3, 4)), "{text}");
        }

        assert_eq!(date("03/04/2031").or(date("03/04/12")), None);
    }

    #[test]
    fn money_is_read_to_the_cent() {
        let read = |text: &str| cents(&text.into());
        assert_eq!(
            [
                read("$1,204.50"),
                read("41.2 EUR"),
                read("-$3"),
                read("1.204,50")
            ],
            [Some(120_450), Some(4120), Some(-300), None]
        );
    }
}
