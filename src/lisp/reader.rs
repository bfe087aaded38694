//! Turns source text into forms.

use std::{collections::HashSet, rc::Rc};

use unicode_segmentation::UnicodeSegmentation;

use super::{
    error::Error,
    limits::{HEAP_BYTES, SOURCE_BYTES, SOURCE_DEPTH, SYMBOLS, held},
    number::{parse_float, parse_integer},
    print::cut,
    regex::Regex,
    value::{Text, Value},
};

#[derive(Clone)]
pub enum Form {
    Literal(Value),
    Symbol(Rc<str>),
    List(Rc<[Form]>),
    Vector(Rc<[Form]>),
    /// Keys and values in turn.
    Map(Rc<[Form]>),
    Set(Rc<[Form]>),
}

impl Form {
    pub fn symbol(name: &str) -> Self {
        Self::Symbol(name.into())
    }

    pub fn as_symbol(&self) -> Option<&str> {
        if let Self::Symbol(name) = self {
            Some(name)
        } else {
            None
        }
    }

    pub fn as_keyword(&self) -> Option<&str> {
        if let Self::Literal(Value::Keyword(name)) = self {
            Some(name)
        } else {
            None
        }
    }
}

/// The parameters that the body of a `#(...)` has used.
#[derive(Default)]
struct Shorthand {
    positional: u8,
    rest: bool,
}

#[derive(Default)]
struct Reader<'a> {
    source: &'a str,
    rest: &'a str,
    depth: usize,
    shorthand: Option<Shorthand>,
    symbols: HashSet<&'a str>,
    ran_out: bool,
}

pub fn read(source: &str) -> Result<Vec<Form>, Error> {
    Reader::new(source).program()
}

pub fn ends_too_soon(source: &str) -> bool {
    let mut reader = Reader::new(source);
    reader.program().is_err() && reader.ran_out
}

fn is_space(c: char) -> bool {
    c.is_whitespace() || c == ','
}

fn ends_token(c: char) -> bool {
    is_space(c) || "()[]{}\";\\`".contains(c)
}

impl<'a> Reader<'a> {
    fn new(source: &'a str) -> Self {
        Self {
            source,
            rest: source,
            ..Self::default()
        }
    }

    fn program(&mut self) -> Result<Vec<Form>, Error> {
        if self.source.len() > SOURCE_BYTES {
            return Err(Error::new(
                "limit",
                format!("a program may have {SOURCE_BYTES} bytes"),
            ));
        }

        let forms = self.forms()?;
        match self.rest.chars().next() {
            Some(c) => self.fault("parse", format!("`{c}` closes nothing; remove it")),
            None => Ok(forms),
        }
    }

    fn already_read(&self) -> &'a str {
        self.source.strip_suffix(self.rest).unwrap_or_default()
    }

    fn line(&self, rest: &str) -> usize {
        1 + self
            .source
            .bytes()
            .take(self.source.len() - rest.len())
            .filter(|byte| *byte == b'\n')
            .count()
    }

    fn fault<T>(&self, class: &'static str, message: impl AsRef<str>) -> Result<T, Error> {
        Err(Error::new(
            class,
            format!("line {}: {}", self.line(self.rest), message.as_ref()),
        ))
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(bytes).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn token(&mut self) -> &'a str {
        self.take(self.rest.find(ends_token).unwrap_or(self.rest.len()))
    }

    /// Reads up to a closing bracket or the end.
    fn forms(&mut self) -> Result<Vec<Form>, Error> {
        let mut forms = Vec::new();
        let mut discards = 0;
        loop {
            self.rest = self.rest.trim_start_matches(is_space);
            if self.rest.is_empty() || self.rest.starts_with([')', ']', '}']) {
                return Ok(forms);
            } else if self.eat(";") {
                self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
            } else if self.eat("#_") {
                discards += 1;
            } else if discards > 0 {
                self.form()?;
                discards -= 1;
            } else {
                forms.push(self.form()?);
            }
        }
    }

    fn enclosed(&mut self, open: &str, close: &str) -> Result<Rc<[Form]>, Error> {
        let start = self.rest;
        self.depth += 1;
        if self.depth > SOURCE_DEPTH {
            return self.fault("limit", format!("brackets may nest {SOURCE_DEPTH} deep"));
        }

        let forms = self.forms()?;
        self.depth -= 1;
        if self.eat(close) {
            return Ok(forms.into());
        }

        let opened = format!(
            "`{open}{}` of line {}",
            cut(start.lines().next().unwrap_or(""), 20),
            self.line(start)
        );
        self.ran_out = self.rest.is_empty();

        match self.rest.chars().next() {
            Some(c) => self.fault(
                "parse",
                format!("found `{c}` where {opened} needs its `{close}`"),
            ),
            None => self.fault(
                "parse",
                format!("{opened} is never closed; add the missing `{close}`"),
            ),
        }
    }

    fn form(&mut self) -> Result<Form, Error> {
        if self.eat("(") {
            self.enclosed("(", ")").map(Form::List)
        } else if self.eat("[") {
            self.enclosed("[", "]").map(Form::Vector)
        } else if self.eat("#{") {
            self.enclosed("#{", "}").map(Form::Set)
        } else if self.eat("{") {
            let forms = self.enclosed("{", "}")?;
            if forms.len() % 2 == 1 {
                return self.fault("parse", "a map needs a value for every key: {:a 1 :b 2}");
            }
            Ok(Form::Map(forms))
        } else if self.eat("#(") {
            self.shorthand()
        } else if self.eat("\"") {
            Ok(Form::Literal(self.string(true)?.as_str().into()))
        } else if self.eat("#\"") {
            let regex = Regex::new(&self.string(false)?)?;
            if held() > HEAP_BYTES {
                return self.fault("limit", "the program's patterns take too much memory");
            }
            Ok(Form::Literal(Value::Regex(regex)))
        } else if self.eat("\\") {
            self.character()
        } else if self.rest.starts_with('\'')
            && self.already_read().trim_end().ends_with("(require")
        {
            self.fault(
                "unsupported",
                "there is no require; leave it out, as every function is already there",
            )
        } else if self.rest.starts_with(['\'', '`', '~']) {
            self.fault(
                "unsupported",
                "there is no quote; write a vector [1 2], a keyword :a or a \"string\"",
            )
        } else if self.rest.starts_with('@') {
            self.fault(
                "unsupported",
                "there are no atoms and no @; carry the value through reduce or loop",
            )
        } else if self.rest.starts_with('^') {
            self.fault(
                "unsupported",
                "there is no metadata; remove the ^ and its hint",
            )
        } else {
            self.atom()
        }
    }

    fn shorthand(&mut self) -> Result<Form, Error> {
        if self.shorthand.replace(Shorthand::default()).is_some() {
            return self.fault(
                "nested_fn",
                "#(...) cannot hold another #(...); write one of them as (fn [x] ...)",
            );
        }

        let body = Form::List(self.enclosed("#(", ")")?);
        let used = self.shorthand.take().unwrap_or_default();
        let mut parameters: Vec<_> = (1..=used.positional)
            .map(|n| Form::symbol(&format!("%{n}")))
            .collect();
        if used.rest {
            parameters.extend(["&", "%&"].map(Form::symbol));
        }

        Ok(Form::List(
            [Form::symbol("fn"), Form::Vector(parameters.into()), body].into(),
        ))
    }

    fn string(&mut self, unescape: bool) -> Result<String, Error> {
        let mut text = String::new();
        let mut chars = self.rest.chars();
        while let Some(c) = chars.next() {
            match c {
                '"' => {
                    self.rest = chars.as_str();
                    return Ok(text);
                }
                '\\' => match chars.next() {
                    Some('n') if unescape => text.push('\n'),
                    Some('t') if unescape => text.push('\t'),
                    Some('r') if unescape => text.push('\r'),
                    Some(c @ ('"' | '\\')) if unescape => text.push(c),
                    other => text.extend(Some('\\').into_iter().chain(other)),
                },
                _ => text.push(c),
            }
        }

        self.ran_out = true;
        self.fault("parse", "a string is never closed; add the missing \"")
    }

    fn character(&mut self) -> Result<Form, Error> {
        let first = self.take(self.rest.graphemes(true).next().map_or(0, str::len));
        let more = if first.starts_with(char::is_alphanumeric) {
            self.token()
        } else {
            ""
        };

        let text = match format!("{first}{more}").as_str() {
            "newline" => "\n",
            "space" => " ",
            "tab" => "\t",
            "return" => "\r",
            "backspace" => "\u{8}",
            "formfeed" => "\u{c}",
            _ if !first.is_empty() && more.is_empty() => first,
            name => {
                return self.fault(
                    "parse",
                    format!("`\\{}` is no character; write a string", cut(name, 40)),
                );
            }
        };

        Ok(Form::Literal(text.into()))
    }

    fn atom(&mut self) -> Result<Form, Error> {
        let token = self.token();
        let unreadable = |reader: &Self, class, advice| {
            reader.fault(class, format!("`{}`: {advice}", cut(token, 40)))
        };
        let unsigned = token.strip_prefix(['-', '+']).unwrap_or(token);

        Ok(Form::Literal(match token {
            "nil" => Value::Nil,
            "true" | "false" => Value::Bool(token == "true"),
            "##Inf" => Value::Float(f64::INFINITY),
            "##-Inf" => Value::Float(f64::NEG_INFINITY),
            "##NaN" => Value::Float(f64::NAN),
            _ if unsigned.starts_with(|c: char| c.is_ascii_digit()) => match parse_integer(token) {
                Some(integer) => integer,
                None if unsigned.bytes().all(|byte| byte.is_ascii_digit()) => {
                    return unreadable(self, "limit", "too many digits");
                }
                None => match parse_float(token) {
                    Some(x) => Value::Float(x),
                    None => {
                        return unreadable(
                            self,
                            "parse",
                            "write numbers as 12, 2.5 or 1e5, and a ratio as (/ 1 2)",
                        );
                    }
                },
            },
            _ => match (token.strip_prefix(':'), token.strip_prefix("#'")) {
                (Some(name), _)
                    if name.is_empty() || name.starts_with(':') || name.contains('/') =>
                {
                    return unreadable(
                        self,
                        "parse",
                        "a keyword is a colon and a plain name, as in {:total 1}",
                    );
                }
                (Some(name), _) => {
                    self.count(token)?;
                    Value::keyword(name)
                }
                (_, Some(name)) if !name.is_empty() => Value::Var(Text::new(name)),
                _ if token.is_empty() || token.starts_with('#') => {
                    return unreadable(
                        self,
                        "parse",
                        "# begins only #(...), #{...} or #\"...\"; a comment begins with ;",
                    );
                }
                _ => return self.symbol(token),
            },
        }))
    }

    fn count(&mut self, name: &'a str) -> Result<(), Error> {
        self.symbols.insert(name);
        if self.symbols.len() > SYMBOLS {
            return self.fault(
                "limit",
                format!("a program may have {SYMBOLS} distinct names"),
            );
        }

        Ok(())
    }

    fn symbol(&mut self, mut name: &'a str) -> Result<Form, Error> {
        self.count(name)?;
        if let Some(used) = &mut self.shorthand {
            name = if name == "%" { "%1" } else { name };
            used.rest |= name == "%&";
            if let Some(position @ 1..=20) = name
                .strip_prefix('%')
                .and_then(|digits| digits.parse().ok())
            {
                used.positional = used.positional.max(position);
            }
        }

        Ok(Form::symbol(name))
    }
}
