//! Numbers, money, dates and schedules, read the same way in a check and in a reply.

use std::sync::LazyLock;

use jiff::civil::Date;
use regex::{Captures, Regex};
use serde_json::Value;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let digits = r"[0-9]+(?:,[0-9]+)*(?:\.[0-9]+)?|\.[0-9]+";
    let forms = format!(
        r"(?<whole>[0-9]+)?\\[dt]?frac\{{(?<top>-?[0-9]+)\}}\{{(?<bottom>[0-9]+)\}}|(?<digits>(?:{digits})(?:[eE][-+]?[0-9]+)?)(?:/(?<divisor>[0-9]+))?"
    );
    Regex::new(&format!(r"(?<sign>[-−–]\\?[$€£¥]?)?(?:{forms})")).expect("a valid pattern")
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// Kept apart, since a float cannot tell large neighbours from each other.
    Whole(i128),
    Real(f64),
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Number::Whole(n) => n.fmt(f),
            Number::Real(n) => n.fmt(f),
        }
    }
}

impl Number {
    pub fn real(self) -> f64 {
        match self {
            Number::Whole(n) => n as f64,
            Number::Real(n) => n,
        }
    }

    fn of(found: &Captures, text: &str) -> Option<Number> {
        let before = text[..found.get(0)?.start()].chars().next_back();
        let attached = before.is_some_and(|c| c.is_ascii_alphanumeric() || c == ')');

        // A digit on a letter is a name or a unit, as in H2O and m^2; a dash on one is a hyphen.
        let signed = found.name("sign").is_some();
        let part = |name: &str| found.name(name).map(|part| part.as_str());
        let written = part("digits").or(part("top"))?;

        // Commas that do not group thousands make a list, of which the last item counts.
        let mut groups = written.split(['.', 'e', 'E']).next()?.split(',');
        let listed = written.contains(',')
            && !(groups.next()?.len() <= 3 && groups.all(|group| group.len() == 3));
        let mut digits = if listed {
            written.rsplit(',').next()?.to_owned()
        } else {
            written.replace(',', "")
        };

        let exponent = text[..found.get(0)?.start()]
            .trim_end_matches('{')
            .ends_with('^');
        if digits.starts_with('.') && (attached || before == Some('.')) {
            digits.remove(0);
        } else if exponent
            || (attached && !signed && before != Some(')') && found.name("top").is_none())
        {
            return None;
        }

        let sign = if signed && !attached && !listed {
            -1
        } else {
            1
        };

        match (digits.parse::<i128>(), part("divisor").or(part("bottom"))) {
            (Ok(whole), None) => Some(Number::Whole(sign * whole)),
            (_, divisor) => {
                let [whole, divisor] =
                    [part("whole").unwrap_or("0"), divisor.unwrap_or("1")].map(str::parse::<f64>);
                Some(sign as f64 * (whole.ok()? + digits.parse::<f64>().ok()? / divisor.ok()?))
                    .filter(|n| n.is_finite())
                    .map(Number::Real)
            }
        }
    }

    pub fn all_in(text: &str) -> Vec<Number> {
        NUMBER
            .captures_iter(text)
            .filter_map(|found| Number::of(&found, text))
            .collect()
    }

    /// A text that is one number, with at most a currency or percent sign beside it.
    pub fn whole_text(text: &str) -> Option<Number> {
        let text = text
            .trim()
            .trim_matches(['$', '€', '£', '¥', '%', '+'])
            .trim();

        let grouped = text.split(',').skip(1).all(|group| {
            group
                .split('.')
                .next()
                .is_some_and(|digits| digits.len() == 3)
        });

        NUMBER
            .captures(text)
            .filter(|found| found[0].len() == text.len() && grouped && text.find(',') <= Some(4))
            .and_then(|found| Number::of(&found, text))
    }

    pub fn is_within(self, tolerance: f64, other: Number) -> bool {
        match (self, other) {
            (Number::Whole(a), Number::Whole(b)) => a.abs_diff(b) as f64 <= tolerance,
            // The slack covers only the rounding of decimals to floats.
            _ => {
                (self.real() - other.real()).abs()
                    <= tolerance + 4.0 * f64::EPSILON * self.real().abs().max(other.real().abs())
            }
        }
    }
}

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
