//! The unit at the end of an answer.

use crate::text::pattern;

/// The names of a unit, what it measures, and its size.
const KNOWN: [(&str, &str, f64); 22] = [
    ("mm millimeter millimetre", "length", 0.001),
    ("cm centimeter centimetre", "length", 0.01),
    ("m meter metre", "length", 1.0),
    ("km kilometer kilometre", "length", 1000.0),
    ("in inch inche", "length", 0.0254),
    ("ft foot feet", "length", 0.3048),
    ("yd yard", "length", 0.9144),
    ("mi mile", "length", 1609.344),
    ("mg milligram", "mass", 0.001),
    ("g gram", "mass", 1.0),
    ("kg kilogram", "mass", 1000.0),
    ("lb pound", "mass", 453.592_37),
    ("s sec second", "time", 1.0),
    ("min minute", "time", 60.0),
    ("h hr hour", "time", 3600.0),
    ("day", "time", 86_400.0),
    ("ml milliliter millilitre", "volume", 0.001),
    ("l liter litre", "volume", 1.0),
    ("cent", "money", 0.01),
    ("dollar", "money", 1.0),
    ("° deg degree", "angle", std::f64::consts::PI / 180.0),
    ("rad radian", "angle", 1.0),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// There is none, or it only names what is counted.
    None,
    Percent,
    Known {
        measures: &'static str,
        power: i32,
        size: f64,
    },
}

impl Unit {
    fn named(words: &str) -> Unit {
        let words = words.to_lowercase();
        if words == "%" || words == "percent" {
            return Unit::Percent;
        }

        if let Some(base) = words.strip_prefix('_') {
            return Unit::Known {
                measures: "base",
                power: base.trim_matches(['{', '}']).parse().unwrap_or(0),
                size: 1.0,
            };
        }

        let form = pattern!(r"^(?:(square|sq\.?)|(cubic))? ?([a-z°]+)\.?(?:\^\{?([23])\}?)?$");
        let Some(found) = form.captures(&words) else {
            return Unit::None;
        };
        let power = match (found.get(1), found.get(2), found.get(4)) {
            (Some(_), ..) => 2,
            (_, Some(_), _) => 3,
            (.., power) => power.and_then(|own| own.as_str().parse().ok()).unwrap_or(1),
        };

        let name = &found[3];
        let is_it =
            |own: &str| own == name || (own.len() > 1 && Some(own) == name.strip_suffix('s'));
        match KNOWN.iter().find(|(names, ..)| names.split(' ').any(is_it)) {
            Some(&(_, measures, size)) => Unit::Known {
                measures,
                power,
                size: size.powi(power),
            },
            None => Unit::None,
        }
    }

    /// What an amount in this unit may be multiplied by, to compare it with one in `other`.
    pub fn factors_into(self, other: Unit) -> Vec<f64> {
        use Unit::{Known, None, Percent};

        match (self, other) {
            (Percent, None) => vec![1.0, 0.01],
            (None, Percent) => vec![1.0, 100.0],
            (None, _) | (_, None) | (Percent, Percent) => vec![1.0],
            (
                Known {
                    measures,
                    power,
                    size,
                },
                Known {
                    measures: theirs,
                    power: their_power,
                    size: their_size,
                },
            ) if measures == theirs && power == their_power => vec![size / their_size],
            _ => Vec::new(),
        }
    }
}

/// An amount, and its unit. A letter right on a number is a variable; after a space, it may be a unit.
pub fn split(text: &str) -> (&str, Unit) {
    let form = pattern!(
        r"(?x) ^ (.*? (?:[0-9})]|\\pi) ) (?:
              \ ? ([%°]) \ ? [CF]?
            | \ + ( (?: [a-zA-Z]{2,} | [mgshL] (?-u:\b) ) [a-zA-Z./\ ]* (?:\^\{?[23]\}?)? )
            | ([ckm]m|kg)
            | (_ \{? [0-9]+ \}?)
        ) $"
    );
    let Some(found) = form.captures(text) else {
        return (text, Unit::None);
    };

    let words = found
        .iter()
        .skip(2)
        .flatten()
        .next()
        .map_or("", |own| own.as_str());
    let is_product = pattern!(r"^[abcxyz]{2,3}(?:\^|$)").is_match(words);
    let changes_amount =
        pattern!(r"(?i)\b(?:hundred|thousand|million|billion|not|more|less)\b").is_match(words);
    if is_product || changes_amount {
        return (text, Unit::None);
    }
    (&text[..found[1].len()], Unit::named(words.trim()))
}
