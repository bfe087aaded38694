//! A checked program, with every name resolved and the derived forms expanded.

use std::sync::Arc;

use super::value::Value;

pub enum Code {
    Constant(Value),
    Local(usize),
    Captured(usize),
    /// The running function, by its own name.
    This,
    /// An optional one is nil while it has no value.
    Global {
        index: usize,
        optional: bool,
    },
    Define {
        index: usize,
        value: Box<Code>,
        once: bool,
    },
    Vector(Vec<Code>),
    Map(Vec<(Code, Code)>),
    Set(Vec<Code>),
    Do(Vec<Code>),
    And(Vec<Code>),
    Or(Vec<Code>),
    /// Tests with their results, and the result if none holds.
    Cond(Vec<(Code, Code)>, Box<Code>),
    Let(Vec<(Pattern, Code)>, Box<Code>),
    Loop(Vec<(Pattern, Code)>, Box<Code>),
    Recur(Vec<Code>),
    For {
        clauses: Vec<Clause>,
        body: Box<Code>,
        collect: bool,
    },
    /// A function, and where its captures come from.
    Closure(Arc<Lambda>, Vec<Code>),
    Call(Box<Code>, Vec<Code>),
    Task {
        id: Box<Code>,
        value: Box<Code>,
    },
}

pub struct Lambda {
    /// How it is called, for error messages.
    pub signature: String,
    /// If it is variadic, the last takes the rest.
    pub parameters: Vec<Pattern>,
    pub variadic: bool,
    pub slots: usize,
    pub body: Code,
}

pub enum Pattern {
    Slot(usize),
    Vector {
        items: Vec<Pattern>,
        rest: Option<Box<Pattern>>,
        whole: Option<usize>,
    },
    Map {
        fields: Vec<Field>,
        whole: Option<usize>,
    },
}

pub struct Field {
    pub key: Value,
    pub default: Option<Code>,
    pub pattern: Pattern,
}

pub enum Clause {
    Each(Pattern, Code),
    Let(Vec<(Pattern, Code)>),
    When(Code),
    While(Code),
}
