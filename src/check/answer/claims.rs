//! Prose as words, each of which is either affirmed or negated.

use std::ops::Range;

use super::typography::plain_marks;
use crate::text::pattern;

/// How many words after it a negation reaches.
const REACH: usize = 4;
/// The most words that `...` in a term stands for.
const GAP: usize = 6;

const NEW_CLAUSE: &str = "but however because so although though yet and while whereas since which";
const AUXILIARIES: &str =
    "is are was were do does did can could will would should must has have had may might need";
/// After "instead of X" or "without X", one of these starts what is meant.
const WHAT_IS_MEANT: &str = "use send add run create make set switch write read store try do choose prefer issue keep go \
                             put apply query split replace filter let give take you we it the this each every they";
/// After "is not", these clear what stands before it.
const BLAME: &str = "cause problem issue reason culprit blame fault involved responsible relevant related needed necessary \
                     required help fix solve likely factor concern bottleneck matter answer solution recommended it";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|own| own == word)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stance {
    Affirmed,
    /// As in "to avoid X", which names X as the trouble but does not advise it.
    Avoided,
    Negated,
}

pub struct Word {
    /// In lower case. An auxiliary and its "not" are one word, such as `does not`.
    pub text: String,
    pub clause: usize,
    pub sentence: usize,
    /// The mark before it, if it starts a clause.
    after_mark: Option<char>,
    stance: Stance,
}

impl Word {
    fn is_not(&self) -> bool {
        self.text == "not" || self.text == "never" || self.text.ends_with(" not")
    }

    /// `wanted` is a word of a term. A plain `not` there stands for any such negation.
    fn fits(&self, wanted: &str) -> bool {
        match wanted.strip_suffix('*') {
            Some(start) => self.text.starts_with(start),
            None => self.text == wanted || (wanted == "not" && self.is_not()),
        }
    }
}

fn spelled_out(text: &str) -> String {
    let text = plain_marks(&text.replace('—', ";")).to_lowercase();
    let text = text
        .replace("cannot", "can not")
        .replace("can't", "can not")
        .replace("won't", "will not");
    let text = pattern!(r"\b([ap])\.m\b\.?").replace_all(&text, "${1}m");
    pattern!(r" -+ ")
        .replace_all(&text.replace("n't", " not"), ";")
        .into_owned()
}

fn words_of(text: &str) -> Vec<Word> {
    let text = spelled_out(text);
    let mut words: Vec<Word> = Vec::new();
    let mut clause = 0;
    let mut sentence = 0;
    let mut after_mark = None;

    for token in
        pattern!(r"[0-9]+(?:[.,][0-9]+)+\p{Alphabetic}*|[\p{Alphabetic}\p{N}]+|[.,;:!?\n()|]")
            .find_iter(&text)
    {
        let token = token.as_str();
        if let Some(mark) = token
            .chars()
            .next()
            .filter(|first| !first.is_alphanumeric())
        {
            clause += 1;
            sentence += usize::from(".!?\n".contains(mark));
            after_mark = after_mark.or(Some(mark));
            continue;
        }

        clause += usize::from(is_among(NEW_CLAUSE, token));
        match words.last_mut() {
            Some(last)
                if token == "not" && last.clause == clause && is_among(AUXILIARIES, &last.text) =>
            {
                last.text += " not"
            }
            // 1,200 and 1200 are one word.
            _ => words.push(Word {
                text: token.replace(',', ""),
                clause,
                sentence,
                after_mark: after_mark.take(),
                stance: Stance::Affirmed,
            }),
        }
    }
    words
}

/// The words of a term. An empty one is a gap.
fn parts_of(term: &str) -> Vec<String> {
    let mut parts = Vec::new();
    for (index, stretch) in term.split("...").enumerate() {
        parts.extend((index > 0).then(String::new));
        for piece in stretch.split_inclusive('*') {
            let mut words = Vec::from_iter(words_of(piece).into_iter().map(|word| word.text));
            if let Some(last) = words.last_mut().filter(|_| piece.ends_with('*')) {
                last.push('*');
            }
            parts.extend(words);
        }
    }
    parts
}

pub struct Claims {
    pub words: Vec<Word>,
}

impl Claims {
    pub fn of(text: &str) -> Claims {
        let mut claims = Claims {
            words: words_of(text),
        };
        for at in 0..claims.words.len() {
            for (span, stance) in [claims.scope_after(at), claims.scope_before(at)]
                .into_iter()
                .flatten()
            {
                let affirmed = claims.words[span]
                    .iter_mut()
                    .filter(|word| word.stance != Stance::Negated);
                affirmed.for_each(|word| word.stance = stance);
            }
        }
        claims
    }

    /// The word at `at`, if it is in the clause of the word at `from`.
    fn near(&self, from: usize, at: usize) -> &str {
        let word = self
            .words
            .get(at)
            .filter(|word| word.clause == self.words[from].clause);
        word.map_or("", |word| &word.text)
    }

    /// Looks at most `most` words ahead.
    fn clause_end(&self, at: usize, most: usize) -> usize {
        let own = self.words[at..].iter().take(most + 1);
        at + own
            .take_while(|word| word.clause == self.words[at].clause)
            .count()
    }

    /// "not A, B or C" denies all three. `end` is where A ends.
    fn through_list(&self, mut end: usize) -> Option<usize> {
        for _ in 0..12 {
            let first = self.words.get(end)?;
            let next = self.clause_end(end, 8);
            let last_joint = self.words[end..next]
                .iter()
                .position(|word| is_among("or nor", &word.text));
            if first.after_mark != Some(',') || last_joint.unwrap_or(next - end) > REACH {
                return None;
            }
            if let Some(joint) = last_joint {
                return Some(next.min(end + joint + REACH));
            }
            end = next;
        }
        None
    }

    /// The words that the one at `at` negates, among those that follow it.
    fn scope_after(&self, at: usize) -> Option<(Range<usize>, Stance)> {
        let word = &self.words[at];
        let [next, second] = [1, 2].map(|step| self.near(at, at + step));
        let opens_clause = at == 0 || self.words[at - 1].clause != word.clause;
        let is_complaint =
            is_among("only just enough sufficient fit fits doubt", next) || second == "enough";

        let (start, reach, stance) = match (word.text.as_str(), next) {
            (_, "think" | "believe" | "suspect" | "appear" | "seem" | "look" | "likely")
                if word.is_not() =>
            {
                (1, 12, Stance::Negated)
            }
            ("no", "evidence" | "sign" | "signs" | "indication" | "reason" | "need") => {
                (1, 12, Stance::Negated)
            }
            ("unlikely" | "doubtful", _)
            | ("nothing", "suggests" | "indicates" | "points")
            | ("argue" | "argues" | "speaks", "against") => (1, 12, Stance::Negated),
            ("rule" | "rules" | "ruled" | "ruling", "out")
            | ("rather", "than")
            | ("instead", "of") => (2, REACH, Stance::Negated),
            ("nothing", "to") if second == "do" => (4, REACH, Stance::Negated),
            ("avoid" | "stop", _) if opens_clause => (1, REACH, Stance::Negated),
            ("avoid" | "avoids" | "avoiding" | "prevent" | "prevents" | "preventing", _) => {
                (1, REACH, Stance::Avoided)
            }
            (text, _)
                if (word.is_not() || is_among("no without neither nor", text)) && !is_complaint =>
            {
                (1, REACH, Stance::Negated)
            }
            _ => return None,
        };

        let start = at + start;
        let clause_end = self.clause_end(at, 16);
        let mut end = clause_end.min(start + reach);
        if let Some(joint) =
            (start..clause_end.min(end + 1)).find(|&own| is_among("or nor", &self.words[own].text))
        {
            end = clause_end.min(end.max(joint + REACH));
        }

        if is_among("rather instead without", &word.text) {
            let is_after_verb = |own: usize| {
                self.words[own].text == "the" && self.words[own - 1].text.ends_with("ing")
            };
            let meant = (start + 1..end)
                .find(|&own| is_among(WHAT_IS_MEANT, &self.words[own].text) && !is_after_verb(own));
            end = meant.unwrap_or(end);
        }

        let through_list = (end == clause_end && end > start)
            .then(|| self.through_list(end))
            .flatten();
        Some((start.min(end)..through_list.unwrap_or(end), stance))
    }

    /// The words that the one at `at` clears, as in "X is not the cause" and "X? No."
    fn scope_before(&self, at: usize) -> Option<(Range<usize>, Stance)> {
        let word = &self.words[at];
        let last = at.checked_sub(1)?;
        let rest = Vec::from_iter(
            (at + 1..self.clause_end(at, 5)).map(|own| self.words[own].text.as_str()),
        );

        let is_answer = word.after_mark.is_some_and(|mark| "?:|".contains(mark))
            && matches!(
                (word.text.as_str(), rest.as_slice()),
                ("no" | "none" | "nope" | "false" | "unlikely", [])
                    | ("not", ["really" | "likely" | "here"])
                    | ("ruled", ["out"])
            );
        let mut meaningful = rest.iter().filter(|own| {
            !is_among(
                "the a an to at be really root main real actual what seem",
                own,
            )
        });
        let is_cleared = word.text.ends_with(" not")
            && meaningful.next().is_some_and(|next| is_among(BLAME, next));
        let is_dismissed = is_among("is are was were be seems been", &self.words[last].text)
            && (is_among(
                "unlikely irrelevant unnecessary unrelated innocent useless excluded",
                &word.text,
            ) || (word.text == "ruled" && rest.first() == Some(&"out")));

        let reach = if is_answer {
            12
        } else {
            REACH + usize::from(is_dismissed)
        };
        let clause = self.words[last].clause;
        let own = self.words[..at]
            .iter()
            .rev()
            .take(reach)
            .take_while(|own| own.clause == clause);

        // The subject starts at its article.
        let mut length = 0;
        for earlier in own {
            length += 1;
            if !is_answer && is_among("the a an", &earlier.text) {
                break;
            }
        }
        (is_answer || ((is_cleared || is_dismissed) && clause == word.clause))
            .then_some((at - length..at, Stance::Negated))
    }

    /// Where a match of `parts` that starts at `at` ends.
    fn match_end(&self, parts: &[String], at: usize) -> Option<usize> {
        let Some((wanted, rest)) = parts.split_first() else {
            return Some(at);
        };
        if !wanted.is_empty() {
            return self
                .words
                .get(at)?
                .fits(wanted)
                .then(|| self.match_end(rest, at + 1))?;
        }

        let before = &self.words[at.checked_sub(1)?];
        let is_reachable = |&next: &usize| {
            let word = self.words.get(next);
            word.is_some_and(|word| word.sentence == before.sentence)
        };

        // A term's own negation may be what negates its next word, as in `not ... reflect`.
        let is_own_negation = before.is_not() || is_among("no without", &before.text);
        let is_affirmed =
            |&next: &usize| is_own_negation || self.words[next].stance != Stance::Negated;
        (at..=at + GAP)
            .take_while(is_reachable)
            .filter(is_affirmed)
            .find_map(|next| self.match_end(rest, next))
    }

    /// Each place that has the term as whole words, with the stance on it.
    pub fn mentions(&self, term: &str) -> Vec<(Range<usize>, Stance)> {
        let parts = parts_of(term);
        let starts = (0..self.words.len()).filter(|_| !parts.is_empty());
        starts
            .filter_map(|at| Some((at..self.match_end(&parts, at)?, self.words[at].stance)))
            .collect()
    }

    /// Whether the text states the term, if only as something to avoid.
    pub fn states(&self, term: &str) -> bool {
        self.mentions(term)
            .iter()
            .any(|(_, stance)| *stance != Stance::Negated)
    }

    pub fn affirms(&self, term: &str) -> bool {
        self.mentions(term)
            .iter()
            .any(|(_, stance)| *stance == Stance::Affirmed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_counts_as_whole_words_that_are_not_negated() {
        let examples = [
            ("The lock was held", "lock", true),
            ("A deadlock", "lock", false),
            ("Stale STATISTICS.", "statistic*", true),
            ("It is not a lock", "lock", false),
            ("It isn’t really a lock", "lock", false),
            ("Use a queue rather than a lock", "lock", false),
            ("Not bloat, but a lock", "lock", true),
            ("It is not slow. A lock holds it", "lock", true),
            ("Not only a lock", "lock", true),
            ("The file was not found", "not found", true),
            ("The sets don't overlap", "not overlap*", true),
            ("I do not know", "I cannot", false),
            ("I can’t say", "I cannot", true),
            ("The mayor's 1,200 seats", "mayor", true),
            ("The mayor's 1,200 seats", "1200", true),
            ("It rose 3.5 percent", "5", false),
            ("Order K–482, at 6\u{202f}p.m. sharp", "K-482 at 6 pm", true),
            ("Old figures are not the cause.", "old", false),
            ("Old figures are not refreshed.", "old", true),
            (
                "Old figures mean an index is not the problem.",
                "old figures",
                true,
            ),
            ("A lock can be ruled out.", "lock", false),
            ("That rules out a lock.", "lock", false),
            (
                "It is unlikely that the planner's own figures are old.",
                "old",
                false,
            ),
            ("Is it a lock? No.", "lock", false),
            ("Is it a lock? No index helps.", "lock", true),
            ("Lock: none\nBloat: yes", "lock", false),
            ("It is not bloat, a spill or a lock.", "lock", false),
            ("It is not bloat, a lock holds it.", "lock", true),
            ("There is not enough memory.", "memory", true),
            ("The sort does not fit in memory.", "memory", true),
            ("Instead of locking use a queue.", "queue", true),
            ("Instead of locking use a queue.", "lock*", false),
            ("Without an index the query scans.", "scan*", true),
            ("Avoid locks.", "lock*", false),
            ("A flood in March closed it.", "flood ... closed", true),
            ("They don't yet really fit.", "not ... fit", true),
            ("It has nothing to do with a lock.", "lock", false),
            ("A flood never closed it.", "flood ... closed", false),
            ("A flood came. It closed.", "flood ... closed", false),
        ];

        let misread = examples
            .iter()
            .filter(|(text, term, expected)| Claims::of(text).affirms(term) != *expected);
        assert_eq!(Vec::from_iter(misread), [] as [&(&str, &str, bool); 0]);
    }

    #[test]
    fn what_is_to_be_avoided_is_stated_but_not_advised() {
        let claims = Claims::of("Add a bucket to avoid hot partitions.");
        assert!(claims.states("hot") && !claims.affirms("hot"));
    }
}
