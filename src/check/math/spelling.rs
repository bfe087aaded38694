//! Brings the many ways to type one formula down to one.

use crate::check::answer::typography::plain_characters;
use crate::text::pattern;

const SYMBOLS: [(&str, &str); 27] = [
    ("π", "\\pi "),
    ("θ", "\\theta "),
    ("√", "\\sqrt "),
    ("∛", "\\sqrt[3]"),
    ("∞", "\\infty "),
    ("∪", "\\cup "),
    ("∈", "\\in "),
    ("∅", "\\{\\}"),
    ("±", "\\pm "),
    ("×", "*"),
    ("·", "*"),
    ("÷", "/"),
    ("<=", "≤"),
    (">=", "≥"),
    ("\\times", "*"),
    ("\\cdot", "*"),
    ("\\div", "/"),
    ("\\dfrac", "\\frac"),
    ("\\tfrac", "\\frac"),
    ("\\dbinom", "\\binom"),
    ("\\emptyset", "\\{\\}"),
    ("\\varnothing", "\\{\\}"),
    ("\\mathbb{R}", "(-\\infty,\\infty)"),
    ("\\langle", "("),
    ("\\rangle", ")"),
    ("\\%", "%"),
    ("{,}", ",\\!"),
];

/// LaTeX without delimiters, spacing, fonts and the grouping of digits. Words keep a space before them.
pub fn tidy(formula: &str) -> String {
    let mut text = plain_characters(formula);
    for (symbol, plain) in SYMBOLS {
        text = text.replace(symbol, plain);
    }

    let rewrites = [
        (pattern!(r"(?:,\\! ?|\\,)([0-9]{3})"), "$1"),
        (pattern!(r"\\\\"), "⏎"),
        (
            pattern!(r"\\?\$|[€£¥]|\\[()\[\]!]|\\(?:left|right|displaystyle|[bB]igg?[lr]?)\b"),
            "",
        ),
        (pattern!(r"\\[,;: ]|\\q?quad\b|~"), " "),
        (pattern!(r"\^ ?\\circ|\^\{\\circ\}|\\degree"), "°"),
        (pattern!(r"\\le(?:q|qslant)?([^a-z])"), "≤$1"),
        (pattern!(r"\\ge(?:q|qslant)?([^a-z])"), "≥$1"),
        (
            pattern!(r"\\(?:mathbf|boldsymbol|mathit)\{([^{}]*)\}|\\mathrm\{([ie])\}"),
            "$1$2",
        ),
        (
            pattern!(
                r"\\(?:text|textbf|textit|textrm|textnormal|mathrm|mbox|operatorname) ?\{([^{}]*)\}"
            ),
            " $1",
        ),
        (pattern!(r",? +(?:and|or) +"), ","),
        (
            pattern!(r"(^|[^\\a-zA-Z])(sqrt|pi|sin|cos|tan|ln|log|exp)\b"),
            "$1\\$2 ",
        ),
        (pattern!(r"\\in\b"), "\\in "),
        (pattern!(r"([\w)]) ?\*\* ?([\w(])"), "$1^$2"),
        (pattern!(r"\*\*"), ""),
        (pattern!(r"\s+"), " "),
    ];
    for (written, plain) in rewrites {
        text = written.replace_all(&text, plain).into_owned();
    }

    text.trim().trim_end_matches('.').trim_end().to_owned()
}
