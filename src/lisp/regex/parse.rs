//! Reads a pattern into a tree.

use std::sync::Arc;

type Parsed<T> = Result<T, &'static str>;

#[derive(Clone, Copy)]
enum Member {
    Range(char, char),
    Kind {
        test: fn(char) -> bool,
        negated: bool,
    },
}

pub struct Class {
    members: Vec<Member>,
    negated: bool,
    any_case: bool,
}

impl Class {
    pub fn cost(&self) -> u64 {
        self.members.len() as u64 / 4
    }

    pub fn contains(&self, c: char) -> bool {
        let has = |c: char| {
            self.members.iter().any(|member| match *member {
                Member::Range(low, high) => (low..=high).contains(&c),
                Member::Kind { test, negated } => test(c) != negated,
            })
        };

        (has(c) || (self.any_case && c.to_lowercase().chain(c.to_uppercase()).any(has)))
            != self.negated
    }
}

#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    End,
    /// The end, or just before a final line break.
    LastLineEnd,
    LineStart,
    LineEnd,
    Boundary(bool),
}

pub enum Node {
    Class(Arc<Class>),
    Anchor(Anchor),
    Reference(usize),
    Group(usize, Box<Node>),
    Look {
        behind: bool,
        negated: bool,
        node: Box<Node>,
    },
    Sequence(Vec<Node>),
    Either(Box<Node>, Box<Node>),
    Repeat {
        node: Box<Node>,
        least: usize,
        most: Option<usize>,
        greedy: bool,
    },
}

#[derive(Clone, Copy, Default)]
struct Flags {
    any_case: bool,
    dot_all: bool,
    lines: bool,
}

struct Parser<'a> {
    rest: &'a str,
    groups: usize,
    flags: Flags,
}

pub fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The tree, and the number of groups with the whole match as the first.
pub fn parse(source: &str) -> Parsed<(Node, usize)> {
    let mut parser = Parser {
        rest: source,
        groups: 1,
        flags: Flags::default(),
    };
    let node = parser.alternatives()?;

    if parser.rest.is_empty() {
        Ok((node, parser.groups))
    } else {
        Err("has a ) that closes nothing; write \\)")
    }
}

impl<'a> Parser<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn next(&mut self) -> Parsed<char> {
        let mut chars = self.rest.chars();
        let c = chars
            .next()
            .ok_or("ends too soon; close each ( and [, or put \\ before it")?;
        self.rest = chars.as_str();
        Ok(c)
    }

    fn until(&mut self, end: char) -> Parsed<&'a str> {
        let (inside, rest) = self
            .rest
            .split_once(end)
            .ok_or("has a bracket that is never closed; put \\ before it")?;
        self.rest = rest;
        Ok(inside)
    }

    fn class(&self, members: Vec<Member>, negated: bool) -> Node {
        Node::Class(Arc::new(Class {
            members,
            negated,
            any_case: self.flags.any_case,
        }))
    }

    fn alternatives(&mut self) -> Parsed<Node> {
        let mut nodes = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(')') {
            if self.eat("|") {
                return Ok(Node::Either(
                    Box::new(Node::Sequence(nodes)),
                    Box::new(self.alternatives()?),
                ));
            }
            let atom = self.atom()?;
            nodes.push(self.repeated(atom)?);
        }

        Ok(Node::Sequence(nodes))
    }

    fn repeated(&mut self, node: Node) -> Parsed<Node> {
        let (least, most) = if self.eat("*") {
            (0, None)
        } else if self.eat("+") {
            (1, None)
        } else if self.eat("?") {
            (0, Some(1))
        } else if self.eat("{") {
            let count = |text: &str| {
                text.parse::<usize>()
                    .map_err(|_| "needs counts in { }, as in {2,4}; or write \\{")
            };
            let inside = self.until('}')?;
            let (least, most) = inside.split_once(',').unwrap_or((inside, inside));
            (
                count(least)?,
                (!most.is_empty()).then(|| count(most)).transpose()?,
            )
        } else {
            return Ok(node);
        };

        if most.is_some_and(|most| most < least) {
            return Err("has counts in the wrong order");
        }

        Ok(Node::Repeat {
            node: Box::new(node),
            least,
            most,
            greedy: !self.eat("?"),
        })
    }

    fn atom(&mut self) -> Parsed<Node> {
        let anchors = [
            (
                "^",
                if self.flags.lines {
                    Anchor::LineStart
                } else {
                    Anchor::Start
                },
            ),
            (
                "$",
                if self.flags.lines {
                    Anchor::LineEnd
                } else {
                    Anchor::LastLineEnd
                },
            ),
            ("\\A", Anchor::Start),
            ("\\z", Anchor::End),
            ("\\Z", Anchor::LastLineEnd),
            ("\\b", Anchor::Boundary(true)),
            ("\\B", Anchor::Boundary(false)),
        ];

        if let Some((_, anchor)) = anchors.into_iter().find(|(text, _)| self.eat(text)) {
            return Ok(Node::Anchor(anchor));
        }

        let member = match self.next()? {
            '(' => return self.group(),
            '[' => return self.bracketed(),
            '*' | '+' | '?' => {
                return Err("has a *, + or ? with nothing to repeat; put \\ before it");
            }
            '.' if self.flags.dot_all => return Ok(self.class(Vec::new(), true)),
            '.' => return Ok(self.class(vec![Member::Range('\n', '\n')], true)),
            '\\' if self.rest.starts_with(|c| ('1'..='9').contains(&c)) => {
                let group = self.next()? as usize - '0' as usize;
                return if group < self.groups {
                    Ok(Node::Reference(group))
                } else {
                    Err("refers to a missing group")
                };
            }
            '\\' => self.escape()?,
            c => Member::Range(c, c),
        };

        Ok(self.class(vec![member], false))
    }

    fn group(&mut self) -> Parsed<Node> {
        let looks = [
            ("?=", false, false),
            ("?!", false, true),
            ("?<=", true, false),
            ("?<!", true, true),
        ];
        let outer = self.flags;

        if let Some((_, behind, negated)) = looks.into_iter().find(|(text, ..)| self.eat(text)) {
            return Ok(Node::Look {
                behind,
                negated,
                node: Box::new(self.closed(outer)?),
            });
        }

        if self.eat("?<") || self.eat("?P<") {
            self.until('>')?;
        } else if self.eat("?") {
            loop {
                match self.next()? {
                    'i' => self.flags.any_case = true,
                    's' => self.flags.dot_all = true,
                    'm' => self.flags.lines = true,
                    'u' => {}
                    ':' => return self.closed(outer),
                    ')' => return Ok(Node::Sequence(Vec::new())),
                    _ => return Err("has an unknown (? form; the flags are i, s and m"),
                }
            }
        }

        let index = self.groups;
        self.groups += 1;
        Ok(Node::Group(index, Box::new(self.closed(outer)?)))
    }

    fn closed(&mut self, outer: Flags) -> Parsed<Node> {
        let node = self.alternatives()?;
        self.next()?;
        self.flags = outer;
        Ok(node)
    }

    fn bracketed(&mut self) -> Parsed<Node> {
        let negated = self.eat("^");
        let mut members = Vec::new();
        while members.is_empty() || !self.eat("]") {
            if self.rest.starts_with("[:") || self.rest.starts_with("&&") {
                return Err(
                    "has a class within a class; use ranges such as [a-z], or \\d, \\w and \\s",
                );
            }

            members.push(match self.member()? {
                Member::Range(low, _) if !self.rest.starts_with("-]") && self.eat("-") => {
                    match self.member()? {
                        Member::Range(high, _) if low <= high => Member::Range(low, high),
                        _ => return Err("has a bad range; put - last in [ ]"),
                    }
                }
                member => member,
            });
        }

        Ok(self.class(members, negated))
    }

    fn member(&mut self) -> Parsed<Member> {
        match self.next()? {
            '\\' => self.escape(),
            c => Ok(Member::Range(c, c)),
        }
    }

    fn escape(&mut self) -> Parsed<Member> {
        let letter = self.next()?;
        let kind = |test: fn(char) -> bool| {
            Ok(Member::Kind {
                test,
                negated: letter.is_uppercase(),
            })
        };

        let c = match letter {
            'd' | 'D' => return kind(|c| c.is_ascii_digit()),
            'w' | 'W' => return kind(is_word),
            's' | 'S' => return kind(|c| c.is_ascii_whitespace() || c == '\u{b}'),
            'p' | 'P' if self.eat("{") => {
                return match self.until('}')? {
                    "L" | "Alpha" => kind(char::is_alphabetic),
                    "Lu" | "Upper" => kind(char::is_uppercase),
                    "Ll" | "Lower" => kind(char::is_lowercase),
                    "N" | "Digit" => kind(char::is_numeric),
                    "Alnum" => kind(char::is_alphanumeric),
                    "Punct" => kind(|c| c.is_ascii_punctuation()),
                    _ => Err("has an unknown \\p class; use L, Lu, Ll, N, Alnum or Punct"),
                };
            }
            'n' => '\n',
            't' => '\t',
            'r' => '\r',
            'f' => '\u{c}',
            'x' | 'u' => {
                let digits: String = (0..if letter == 'x' { 2 } else { 4 })
                    .map(|_| self.next())
                    .collect::<Parsed<_>>()?;
                u32::from_str_radix(&digits, 16)
                    .ok()
                    .and_then(char::from_u32)
                    .ok_or("has a bad character code")?
            }
            c if c.is_ascii_alphanumeric() => return Err("has an unknown escape"),
            c => c,
        };

        Ok(Member::Range(c, c))
    }
}
