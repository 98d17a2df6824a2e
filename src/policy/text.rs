//! A policy as text: a rate, then settings.

use alloc::string::String;
use core::fmt::{self, Write};
use core::str::FromStr;
use core::time::Duration;

use super::Policy;
use super::label::{Mode, Scope};
use super::quantity::{SEPARATORS, count, is_any, span, write_span};
use super::rate::Algorithm;
use crate::error::Error;
use crate::keyword::trim;

/// Several times the longest text that `Display` writes.
const MAX_TEXT: usize = 1024;
const SETTINGS: [&str; 6] = ["algorithm", "capacity", "name", "queue", "scope", "mode"];
const NOUNS: [&str; 11] =
    ["r", "req", "reqs", "request", "requests", "call", "calls", "hit", "hits", "token", "tokens"];
const QUOTES: [(char, char); 4] =
    [('"', '"'), ('\'', '\''), ('\u{201c}', '\u{201d}'), ('\u{2018}', '\u{2019}')];

/// The grammar is in [the guide](crate::guide::text).
impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_TEXT {
            return Err(Error::text("policy", text, "policy text is at most 1,024 bytes"));
        }
        let mut reader = Reader(trim(text));
        let (rate, window) = reader.rate()?;
        let [algorithm, capacity, name, queue, scope, mode] = reader.settings()?;
        let algorithm = keyword(algorithm)?;
        let limit = match capacity {
            Some(capacity) if algorithm == Algorithm::Bucket => count("capacity", &capacity)?,
            Some(capacity) => {
                return Err(Error::text("capacity", &capacity, "only algorithm=bucket has one"));
            }
            None => rate,
        };
        let policy = Self::new(algorithm, limit, rate, window)?
            .try_queue(queue.map_or(Ok(0), |queue| count("queue", &queue))?)?
            .with_scope(keyword(scope)?)
            .with_mode(keyword(mode)?);
        name.map_or(Ok(policy), |name| policy.try_named(&name))
    }
}

fn keyword<T: FromStr + Default>(text: Option<String>) -> Result<T, T::Err> {
    text.map_or(Ok(T::default()), |text| text.parse())
}

/// The text that is still to be read.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let text = self.0.trim_start();
        let (taken, rest) = text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()));
        self.0 = rest;
        taken
    }

    fn number(&mut self) -> &'a str {
        let in_number = |c: char| c.is_ascii_digit() || "-\u{2212}.".contains(c);
        self.take(|c| in_number(c) || SEPARATORS.contains(&c)).trim_end()
    }

    fn word(&mut self) -> &'a str {
        self.take(char::is_alphabetic)
    }

    fn skip(&mut self, sign: char) -> bool {
        self.0.trim_start().strip_prefix(sign).map(|rest| self.0 = rest).is_some()
    }

    fn rate(&mut self) -> Result<(u64, Duration), Error> {
        let whole = self.0;
        let number = self.number();
        if number.is_empty() {
            return Err(Error::text("policy", whole, "expected a rate, such as 100/min"));
        }
        let rate = count("limit", number)?;
        let mut word = self.word();
        if is_any(word, &NOUNS) {
            word = self.word();
        }
        let no_unit = || Error::text("policy", whole, "it has no unit of time, as 100/min has");
        if let Some(index) = ["rps", "rpm", "rph"].iter().position(|w| is_any(word, &[w])) {
            return Ok((rate, span("", ["s", "min", "hour"][index])?));
        } else if word.is_empty() {
            if !self.skip('/') {
                let cause = "expected `/` or `per` after the limit";
                let rest = self.0.trim_start();
                return Err(if rest.is_empty() {
                    no_unit()
                } else {
                    Error::text("policy", rest, cause)
                });
            }
        } else if !is_any(word, &["per", "every", "each", "in", "a", "an"]) {
            return Err(Error::text("policy", word, "expected `/` or `per` after the limit"));
        }
        match (self.number(), self.word()) {
            (_, "") => Err(no_unit()),
            _ if self.0.starts_with('=') => Err(no_unit()),
            (number, unit) => Ok((rate, span(number, unit)?)),
        }
    }

    /// The values of the settings, in the order of `SETTINGS`.
    fn settings(&mut self) -> Result<[Option<String>; SETTINGS.len()], Error> {
        let mut values = [const { None }; SETTINGS.len()];
        loop {
            self.take(ends_value);
            let rest = self.0;
            if rest.is_empty() {
                return Ok(values);
            }
            if rest.starts_with(|c: char| c.is_ascii_digit()) {
                let cause = "a policy is one limit with one unit; stack two limits as two policies";
                return Err(Error::text("policy", rest, cause));
            }
            let setting = self.take(|c| c != '=' && !c.is_whitespace());
            let error = |cause| Error::text("setting", setting, cause);
            let index = SETTINGS.iter().position(|known| is_any(setting, &[known]));
            let cause = "expected algorithm, capacity, name, queue, scope or mode";
            let index = index.ok_or_else(|| error(cause))?;
            if !self.skip('=') {
                return Err(error("expected `=` and a value after it"));
            }
            if values[index].replace(self.value(SETTINGS[index])?).is_some() {
                return Err(error("it is given twice"));
            }
        }
    }

    fn value(&mut self, field: &'static str) -> Result<String, Error> {
        let whole = self.0.trim_start();
        let Some(&(_, closing)) = QUOTES.iter().find(|(opening, _)| self.skip(*opening)) else {
            // A comma ends a value, unless it groups digits.
            let ends = |(at, c): &(usize, char)| match c {
                ',' => !whole[at + 1..].starts_with(|next: char| next.is_ascii_digit()),
                _ => ends_value(*c),
            };
            let value;
            (value, self.0) =
                whole.split_at(whole.char_indices().find(ends).map_or(whole.len(), |(at, _)| at));
            // Otherwise `name= queue=5` would swallow the queue.
            if value.contains('=') {
                return Err(Error::text(field, value, "a value that holds `=` needs quotes"));
            }
            return Ok(value.into());
        };
        let mut value = String::new();
        let mut chars = self.0.chars();
        while let Some(c) = chars.next() {
            if c == closing {
                self.0 = chars.as_str();
                return Ok(value);
            }
            let escapes = c == '\\' && chars.as_str().starts_with(['\\', closing]);
            value.extend(if escapes { chars.next() } else { Some(c) });
        }
        Err(Error::text(field, whole, "its quote is never closed"))
    }
}

fn ends_value(c: char) -> bool {
    c.is_whitespace() || c == ',' || c == ';'
}

/// Writes the text that parses back to this policy, leaving out settings at their default.
impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/", self.refill())?;
        write_span(f, self.rate.window.get())?;
        if self.algorithm() != Algorithm::default() {
            write!(f, " algorithm={}", self.algorithm())?;
        }
        if self.limit() != self.refill() {
            write!(f, " capacity={}", self.limit())?;
        }
        if let Some(name) = self.name() {
            f.write_str(" name=\"")?;
            for c in name.chars() {
                if matches!(c, '"' | '\\') {
                    f.write_char('\\')?;
                }
                f.write_char(c)?;
            }
            f.write_char('"')?;
        }
        if self.queue > 0 {
            write!(f, " queue={}", self.queue)?;
        }
        if self.scope() != Scope::default() {
            write!(f, " scope={}", self.scope())?;
        }
        if self.mode() != Mode::default() {
            write!(f, " mode={}", self.mode())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Policy({self})")
    }
}
