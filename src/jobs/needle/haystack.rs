//! Filler text, as tokens that know where they may be cut.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Result, ensure};
use rand::Rng;
use rand::seq::IndexedRandom;

use super::options::HaystackSource;
use super::speller::Speller;
use super::verdict::numbers;
use crate::record::Token;
use crate::{digest, input};

/// Text is made and tokenized in pieces of this many bytes, so a longer haystack starts as a shorter one does.
const CHUNK: usize = 8192;

/// Rule names, and their alternatives.
type Grammar = BTreeMap<String, Vec<String>>;

pub enum Filler {
    Prose(Grammar),
    Code(Grammar),
    Own(String),
}

fn expand(
    grammar: &Grammar,
    rule: &str,
    rng: &mut impl Rng,
    drawn: &mut HashMap<String, String>,
) -> String {
    if let Some(text) = drawn.get(rule) {
        return text.clone();
    }

    let alternative = grammar[rule.split('#').next().unwrap_or(rule)]
        .choose(rng)
        .map_or("", String::as_str);
    let mut text = String::new();
    let mut rest = alternative;

    while let Some((before, (inner, after))) = rest
        .split_once('<')
        .and_then(|(before, tail)| Some((before, tail.split_once('>')?)))
    {
        text.extend([before, &expand(grammar, inner, rng, drawn)]);
        rest = after;
    }

    text += rest;
    // A numbered rule, such as a variable's name, reads the same throughout its block.
    if rule.contains('#') {
        drawn.insert(rule.to_owned(), text.clone());
    }

    text
}

impl Filler {
    pub fn load(source: &HaystackSource) -> Result<Filler> {
        match source {
            HaystackSource::Prose => Ok(Filler::Prose(toml::from_str(include_str!("prose.toml"))?)),
            HaystackSource::Code => Ok(Filler::Code(toml::from_str(include_str!("code.toml"))?)),
            HaystackSource::Own(path) => Filler::read(path),
        }
    }

    fn read(path: &Path) -> Result<Filler> {
        let name = path.display();
        let mut files = vec![path.to_owned()];
        if path.is_dir() {
            files = input::files_below(path)?
                .into_iter()
                .map(|file| path.join(file))
                .collect();
            files.retain(|file| file.is_file());
        }

        let mut text = String::new();
        let mut skipped = 0;
        for file in &files {
            match input::read_text(file, input::DATA_LIMIT) {
                Ok(part) if part.trim().is_empty() => {}
                Ok(part) => text.extend([part.trim(), "\n\n"]),
                Err(_) if path.is_dir() => skipped += 1,
                Err(error) => return Err(error),
            }
            ensure!(
                text.len() as u64 <= input::DATA_LIMIT,
                "{name} holds more than 1 GiB of text; name a part of it"
            );
        }

        if skipped > 0 {
            crate::text::warn(format_args!(
                "{name}: {} left out of the haystack, as not UTF-8 text",
                crate::text::count(skipped, "file")
            ));
        }

        ensure!(
            !text.is_empty(),
            "{name} holds no text; give --haystack a text file, or a folder of them"
        );
        Ok(Filler::Own(text))
    }

    pub fn hash(&self) -> String {
        match self {
            Filler::Prose(grammar) | Filler::Code(grammar) => digest::id(grammar),
            Filler::Own(text) => digest::sha256(text),
        }
    }

    /// Whether needles go on lines of their own, since the text has too few sentences to go between.
    pub fn by_lines(&self) -> bool {
        match self {
            Filler::Prose(_) => false,
            Filler::Code(_) => true,
            Filler::Own(text) => {
                let sample = &text[..text.floor_char_boundary(1 << 16)];
                sample
                    .char_indices()
                    .filter(|&(at, _)| ends_sentence(&sample[..at], &sample[at..]))
                    .count()
                    * 400
                    < sample.len()
            }
        }
    }

    /// Endless text. The user's own starts again at its end, and at another line in each later variation.
    fn chunks(&self, seed: u64, variation: u32) -> impl Iterator<Item = String> {
        let mut rng = digest::rng(&("haystack", seed, variation));
        let mut at = match self {
            Filler::Own(text) if variation > 0 => {
                let drawn =
                    text.floor_char_boundary(rng.random_range(0..text.len() as u64) as usize);
                text[..drawn].rfind('\n').map_or(0, |end| end + 1)
            }
            _ => 0,
        };

        std::iter::repeat_with(move || {
            let mut chunk = String::new();
            while chunk.len() < CHUNK {
                match self {
                    Filler::Code(grammar) => {
                        chunk += &(expand(grammar, "block", &mut rng, &mut HashMap::new()) + "\n")
                    }
                    Filler::Prose(grammar) => {
                        let sentences = (0..rng.random_range(4..9u32))
                            .map(|_| expand(grammar, "sentence", &mut rng, &mut HashMap::new()));
                        chunk += &(sentences.collect::<Vec<_>>().join(" ") + "\n\n");
                    }
                    Filler::Own(text) => {
                        let rest = &text[at..];
                        let most = &rest[..rest.floor_char_boundary(2 * CHUNK)];
                        let end = most
                            .rfind('\n')
                            .map(|end| end + 1)
                            .or(most.rfind(' ').filter(|&end| end > 0))
                            .unwrap_or(most.len());
                        chunk += &rest[..end];
                        at = (at + end) % text.len();
                    }
                }
            }

            chunk
        })
    }
}

/// What ends just before a token.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Boundary {
    /// The token goes on with a character.
    None,
    Character,
    Word,
    Sentence,
}

#[derive(Clone, Copy)]
pub struct Piece {
    pub token: Token,
    pub bytes: u32,
    pub after: Boundary,
}

#[derive(Default)]
pub struct Haystack {
    pub pieces: Vec<Piece>,
    /// The numbers in the text, and the byte at which each first stands.
    pub numbers: HashMap<String, u64>,
}

fn ends_sentence(before: &str, after: &str) -> bool {
    let before = before.trim_end_matches(['"', '”', '’', '」', ')']);
    if before.ends_with(['。', '！', '？', '।', '؟']) {
        return !after.starts_with('」');
    }

    let Some(stem) = before
        .strip_suffix(['.', '!', '?'])
        .filter(|_| after.starts_with(char::is_whitespace))
    else {
        return false;
    };

    // A short capitalized word before a full stop is an initial or a title, as in "Dr."
    let word: Vec<char> = stem
        .chars()
        .rev()
        .take_while(|c| c.is_alphabetic())
        .take(4)
        .collect();
    let shortened = word.len() < 4 && word.last().is_some_and(|c| c.is_uppercase());

    !shortened
        && !after
            .trim_start_matches(' ')
            .starts_with(char::is_lowercase)
}

/// Tokenizes texts that go inside a prompt, and spells them back to find their boundaries.
pub fn pieces(
    speller: &mut dyn Speller,
    texts: &[String],
    by_lines: bool,
) -> Result<Vec<(Vec<Piece>, String)>> {
    let tokenized = speller.tokenize_plain(texts)?;
    let mut distinct = tokenized.concat();
    distinct.sort_unstable();
    distinct.dedup();

    let spelling: HashMap<Token, Vec<u8>> = distinct
        .iter()
        .copied()
        .zip(speller.spell(distinct.clone())?)
        .collect();

    let read = |tokens: &Vec<Token>| {
        let bytes: Vec<u8> = tokens
            .iter()
            .flat_map(|token| &spelling[token])
            .copied()
            .collect();
        let text = String::from_utf8(bytes).map_err(|_| {
            anyhow::anyhow!(
                "this model's vocabulary cannot spell the haystack; choose another --haystack"
            )
        })?;
        let mut at = 0;

        let piece = |&token: &Token| {
            let after = match text.split_at_checked(at) {
                None => Boundary::None,
                Some((before, after))
                    if if by_lines {
                        before.ends_with('\n')
                    } else {
                        ends_sentence(before, after)
                    } =>
                {
                    Boundary::Sentence
                }
                Some((before, after))
                    if after.starts_with(char::is_whitespace)
                        && before.ends_with(char::is_alphanumeric) =>
                {
                    Boundary::Word
                }
                Some(_) => Boundary::Character,
            };

            at += spelling[&token].len();
            Piece {
                token,
                bytes: spelling[&token].len() as u32,
                after,
            }
        };

        Ok((tokens.iter().map(piece).collect(), text.clone()))
    };

    tokenized.iter().map(read).collect()
}

impl Haystack {
    pub fn build(
        filler: &Filler,
        speller: &mut dyn Speller,
        seed: u64,
        variation: u32,
        tokens: usize,
    ) -> Result<Haystack> {
        let mut haystack = Haystack::default();
        let mut bytes = 0;
        let by_lines = filler.by_lines();
        let mut chunks = filler.chunks(seed, variation);

        while haystack.pieces.len() < tokens {
            let mut texts: Vec<String> = chunks
                .by_ref()
                .take(((tokens - haystack.pieces.len()) * 3).div_ceil(CHUNK))
                .collect();
            if bytes == 0 {
                // The haystack follows a colon.
                texts[0].insert(0, if by_lines { '\n' } else { ' ' });
            }

            for (pieces, text) in pieces(speller, &texts, by_lines)? {
                ensure!(
                    !pieces.is_empty(),
                    "this model's vocabulary has no tokens for the haystack; choose another --haystack"
                );
                for (at, number) in numbers(&text) {
                    haystack.numbers.entry(number).or_insert(bytes + at as u64);
                }
                bytes += text.len() as u64;
                haystack.pieces.extend(pieces);
            }
        }

        if !by_lines {
            haystack.pieces[0].after = Boundary::Sentence;
        }

        Ok(haystack)
    }
}
