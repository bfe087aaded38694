//! Works out an expression's value, with some fixed numbers in place of its variables.
//!
//! Two expressions that agree at several such points are the same function, so no algebra is needed.

use num_complex::Complex64;

use crate::text::pattern;

/// How many sets of numbers stand in for the variables.
pub const POINTS: usize = 5;
const DEEPEST: usize = 40;

const GREEK: [&str; 10] = [
    "alpha", "beta", "gamma", "delta", "theta", "lambda", "mu", "sigma", "phi", "omega",
];

/// Unrelated for different names. At the last point all are negative, which tells `x` from `|x|`.
fn variable(name: &str, point: usize) -> Complex64 {
    let hash = name.bytes().fold(point as u64 + 1, |hash, byte| {
        ((hash * 7919 + u64::from(byte)) % 1_000_003).pow(2) % 1_000_003
    });
    let size = 0.6 + 2.0 * hash as f64 / 1_000_003.0;
    real(if point + 1 == POINTS { -size } else { size })
}

fn real(value: f64) -> Complex64 {
    Complex64::new(value, 0.0)
}

fn whole_number(value: Complex64) -> Option<i32> {
    (value.im == 0.0 && value.re.fract() == 0.0 && value.re.abs() < 1e6).then_some(value.re as i32)
}

fn factorial(value: Complex64) -> Option<f64> {
    let last = whole_number(value).filter(|last| (0..=170).contains(last))?;
    Some((1..=last).map(f64::from).product())
}

fn power(base: Complex64, exponent: Complex64) -> Complex64 {
    match whole_number(exponent) {
        Some(times) => base.powi(times),
        None if base == real(0.0) => base,
        // Adding zero clears the sign of a zero imaginary part, which would pick the other root.
        None => (base + real(0.0)).powc(exponent),
    }
}

struct Reader<'a> {
    rest: &'a str,
    point: usize,
    depth: usize,
    is_between_bars: bool,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let rest = self.rest.strip_prefix(token);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn take(&mut self, form: &regex::Regex) -> Option<regex::Captures<'a>> {
        let text = self.rest.trim_start();
        let found = form.captures(text)?;
        self.rest = &text[found[0].len()..];
        Some(found)
    }

    fn sum(&mut self) -> Option<Complex64> {
        let mut sum = self.product()?;
        loop {
            if self.eat("+") {
                sum += self.product()?;
            } else if self.eat("-") {
                sum -= self.product()?;
            } else {
                return Some(sum);
            }
        }
    }

    fn product(&mut self) -> Option<Complex64> {
        let mut product = self.signed()?;
        loop {
            if self.eat("*") {
                product *= self.signed()?;
            } else if self.eat("/") {
                product /= self.signed()?;
            } else if self.starts_a_factor() {
                product *= self.raised()?;
            } else {
                return Some(product);
            }
        }
    }

    /// Two numbers side by side are no product.
    fn starts_a_factor(&self) -> bool {
        let opens = |c: char| {
            c.is_ascii_alphabetic() || "({\\".contains(c) || (c == '|' && !self.is_between_bars)
        };
        self.rest.trim_start().starts_with(opens)
    }

    fn signed(&mut self) -> Option<Complex64> {
        if self.eat("-") {
            return Some(real(0.0) - self.raised()?);
        }
        self.eat("+");
        self.raised()
    }

    fn raised(&mut self) -> Option<Complex64> {
        let mut base = self.atom()?;
        if self.eat("!") {
            base = real(factorial(base)?);
        }
        if !self.eat("^") {
            return Some(base);
        }

        let sign = if self.eat("-") { -1.0 } else { 1.0 };
        let exponent = match self.take(pattern!(r"^[0-9]+(?:\.[0-9]+)?")) {
            Some(digits) => real(digits[0].parse().ok()?),
            None => self.atom()?,
        };
        Some(power(base, exponent * sign))
    }

    /// One of `\frac`'s, which may be a single digit.
    fn argument(&mut self) -> Option<Complex64> {
        match self.take(pattern!(r"^[0-9]")) {
            Some(digit) => Some(real(digit[0].parse().ok()?)),
            None => self.atom(),
        }
    }

    fn enclosed(&mut self, closer: &str) -> Option<Complex64> {
        let was_between_bars = std::mem::replace(&mut self.is_between_bars, closer == "|");
        let inside = self.sum()?;
        self.is_between_bars = was_between_bars;
        self.eat(closer).then_some(inside)
    }

    fn number(&mut self) -> Option<f64> {
        let mixed = pattern!(
            r"^([0-9]+)(?: ?\\frac ?(?:\{([0-9]+)\}|([0-9])) ?(?:\{([0-9]+)\}|([0-9]))| ([0-9]+)/([0-9]+))"
        );
        if let Some(found) = self.take(mixed) {
            let mut parts = found
                .iter()
                .skip(1)
                .flatten()
                .map(|part| part.as_str().parse::<f64>().ok());
            return Some(parts.next()?? + parts.next()?? / parts.next()??);
        }

        if let Some(found) = self.take(pattern!(r"^([0-9]*\.[0-9]*)\\overline\{([0-9]+)\}")) {
            return format!("{}{}", &found[1], found[2].repeat(20)).parse().ok();
        }

        let plain =
            pattern!(r"^(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:E[-+]?[0-9]+|e[0-9]+|e-0?[0-9]{2})?");
        self.take(plain)?[0].parse().ok()
    }

    fn root(&mut self) -> Option<Complex64> {
        let degree = if self.eat("[") {
            self.enclosed("]")?
        } else {
            real(2.0)
        };
        let inside = self.atom()?;

        let is_odd = whole_number(degree).is_some_and(|degree| degree % 2 == 1);
        Some(if is_odd && inside.im == 0.0 && inside.re < 0.0 {
            -power(-inside, degree.inv())
        } else if degree == real(2.0) {
            (inside + real(0.0)).sqrt()
        } else {
            power(inside, degree.inv())
        })
    }

    /// `\sin^2 2x` is the square of the sine of 2x.
    fn function(&mut self, name: &str) -> Option<Complex64> {
        let base = if self.eat("_") {
            self.argument()?
        } else {
            real(10.0)
        };
        let exponent = if self.eat("^") {
            self.argument()?
        } else {
            real(1.0)
        };

        let is_bracketed = self.rest.trim_start().starts_with('(');
        let mut inside = if is_bracketed {
            self.atom()?
        } else {
            self.raised()?
        };
        while !is_bracketed && pattern!(r"^(?:[a-z]|\\theta|\\pi)").is_match(self.rest) {
            inside *= self.raised()?;
        }

        let value = match name {
            "sin" => inside.sin(),
            "cos" => inside.cos(),
            "tan" => inside.tan(),
            "cot" => inside.tan().inv(),
            "sec" => inside.cos().inv(),
            "csc" => inside.sin().inv(),
            "arcsin" => inside.asin(),
            "arccos" => inside.acos(),
            "arctan" => inside.atan(),
            "exp" => inside.exp(),
            "ln" => inside.ln(),
            "log" => inside.ln() / base.ln(),
            _ => return None,
        };
        (exponent.re > 0.0).then(|| power(value, exponent))
    }

    fn command(&mut self, name: &str) -> Option<Complex64> {
        match name {
            "pi" => Some(real(std::f64::consts::PI)),
            "frac" => Some(self.argument()? / self.argument()?),
            "sqrt" => self.root(),
            "binom" => {
                let all = self.argument()?;
                let some = self.argument()?;
                Some(real(
                    (factorial(all)? / factorial(some)? / factorial(all - some)?).round(),
                ))
            }
            _ if GREEK.contains(&name) => Some(variable(name, self.point)),
            _ => self.function(name),
        }
    }

    fn atom(&mut self) -> Option<Complex64> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return None;
        }

        let value = if self.eat("(") {
            self.enclosed(")")
        } else if self.eat("{") {
            self.enclosed("}")
        } else if self.eat("[") {
            self.enclosed("]")
        } else if self.eat("|") {
            self.enclosed("|").map(|inside| real(inside.norm()))
        } else if let Some(found) = self.take(pattern!(r"^\\([a-z]+)")) {
            self.command(&found[1])
        } else if let Some(found) =
            self.take(pattern!(r"^[a-zA-Z](?:_(?:[a-z0-9]|\{[a-z0-9]+\}))?"))
        {
            Some(match &found[0] {
                "i" => Complex64::i(),
                "e" => real(std::f64::consts::E),
                name => variable(&name.replace(['{', '}'], ""), self.point),
            })
        } else {
            self.number().map(real)
        };

        self.depth -= 1;
        value
    }
}

fn value_at(text: &str, point: usize) -> Option<Complex64> {
    match text.replace(' ', "").as_str() {
        "\\infty" | "+\\infty" => return Some(real(f64::INFINITY)),
        "-\\infty" => return Some(real(f64::NEG_INFINITY)),
        _ => {}
    }

    let mut reader = Reader {
        rest: text,
        point,
        depth: 0,
        is_between_bars: false,
    };
    reader
        .sum()
        .filter(|value| value.is_finite() && reader.rest.trim().is_empty())
}

/// At each of the points. None if it is no expression.
pub fn values(text: &str) -> Option<Vec<Complex64>> {
    // Letters in a row are a word, unless they are few and from the ends of the alphabet.
    let mut letters = pattern!(r"\\?[a-zA-Z]{2,}")
        .find_iter(text)
        .map(|run| run.as_str());
    let is_word = |run: &str| {
        let is_whole_text = run.len() == text.trim().len();
        let is_product = run.chars().all(|c| "abcxyz".contains(c));
        !run.starts_with('\\')
            && !is_product
            && (is_whole_text
                || run.len() > 2
                || pattern!(r"^(?:is|it|of|to|in|so|no|be|at|by|we)$")
                    .is_match(&run.to_lowercase()))
    };
    if letters.any(is_word) {
        return None;
    }

    (0..POINTS).map(|point| value_at(text, point)).collect()
}
