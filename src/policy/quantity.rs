//! Counts and spans as people write them.

use core::fmt;
use core::time::Duration;

use super::rate::{MAX_LIMIT, TOO_LARGE};
use crate::error::Error;
use crate::time::{DAY, HOUR, MINUTE, SECOND};

/// What may stand between groups of three digits. A space is not here: it ends the number.
pub(super) const SEPARATORS: [char; 6] = [',', '_', '\'', '\u{2019}', '\u{a0}', '\u{202f}'];

/// Longest first. A unit is written with its first spelling alone, and its second after a number.
const UNITS: [(u64, &[&str]); 8] = [
    (7 * DAY, &["week", "w", "wk", "wks", "weeks"]),
    (DAY, &["day", "d", "days"]),
    (HOUR, &["hour", "h", "hr", "hrs", "hours"]),
    (MINUTE, &["min", "min", "m", "mins", "minute", "minutes"]),
    (SECOND, &["s", "s", "sec", "secs", "second", "seconds"]),
    (1_000_000, &["ms", "ms", "msec", "millis", "millisecond", "milliseconds"]),
    (1_000, &["us", "us", "\u{b5}s", "\u{3bc}s", "microsecond", "microseconds"]),
    (1, &["ns", "ns", "nanosecond", "nanoseconds"]),
];
const CALENDAR_UNITS: [&str; 9] =
    ["mo", "mon", "month", "months", "quarter", "y", "yr", "year", "years"];

pub(super) fn is_any(word: &str, spellings: &[&str]) -> bool {
    spellings.iter().any(|spelling| word.eq_ignore_ascii_case(spelling))
}

/// A whole number up to the largest limit.
pub(super) fn count(field: &'static str, text: &str) -> Result<u64, Error> {
    let error = |cause| Error::text(field, text, cause);
    if text.starts_with(['-', '\u{2212}']) {
        return Err(error("it cannot be negative"));
    }
    if text.contains('.') {
        return Err(error("expected a whole number; for a fraction, lengthen the window"));
    }
    digits(text)
        .map_err(error)?
        .filter(|&number| number <= MAX_LIMIT)
        .ok_or_else(|| error(TOO_LARGE))
}

/// `None` if the number overflows.
fn digits(text: &str) -> Result<Option<u64>, &'static str> {
    let mut number = Some(0_u64);
    let grouped = text.contains(SEPARATORS);
    for (index, group) in text.split(SEPARATORS).enumerate() {
        if group.is_empty() || !group.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("expected a number");
        }
        // `1,5` and `0,500` are decimals in much of the world.
        let leads = group.len() <= 3 && !group.starts_with('0');
        if grouped && !(if index == 0 { leads } else { group.len() == 3 }) {
            return Err("a separator must stand between groups of three digits");
        }
        for byte in group.bytes() {
            number = number.and_then(|n| n.checked_mul(10)?.checked_add((byte - b'0').into()));
        }
    }
    Ok(number)
}

/// A window from its unit and the number before it, which may be empty or have a fraction.
pub(super) fn span(number: &str, unit: &str) -> Result<Duration, Error> {
    let Some(&(unit_nanos, _)) = UNITS.iter().find(|(_, spellings)| is_any(unit, spellings)) else {
        let cause = if is_any(unit, &CALENDAR_UNITS) {
            "it has no fixed length; write days, such as 30d"
        } else {
            "expected ns, us, ms, s, min, hour, day or week"
        };
        return Err(Error::text("unit", unit, cause));
    };
    let error = |cause| Error::text("window", number, cause);
    if number.starts_with(['-', '\u{2212}']) {
        return Err(error("it cannot be negative"));
    }
    let (whole, fraction) = match number.split_once('.') {
        None if number.is_empty() => ("1", "0"),
        None => (number, "0"),
        Some(("", fraction)) => ("0", fraction),
        Some(parts) => parts,
    };
    if fraction.contains(SEPARATORS) {
        return Err(error("expected a number"));
    }
    let too_long = || error("it must be from 1 ns to 732 days");
    let too_fine = || error("it must be a whole number of nanoseconds");
    let whole = digits(whole).map_err(error)?.ok_or_else(too_long)?;
    let part = u128::from(digits(fraction).map_err(error)?.ok_or_else(too_fine)?);
    let scale = 10_u128.checked_pow(fraction.len() as u32).ok_or_else(too_fine)?;
    let unit_nanos = u128::from(unit_nanos);
    if !(part * unit_nanos).is_multiple_of(scale) {
        return Err(too_fine());
    }
    let nanos = u128::from(whole) * unit_nanos + part * unit_nanos / scale;
    u64::try_from(nanos).map(Duration::from_nanos).map_err(|_| too_long())
}

/// Writes a window in the longest unit that divides it. Weeks are written as days.
pub(super) fn write_span(f: &mut fmt::Formatter<'_>, nanos: u64) -> fmt::Result {
    let divides = |(unit, _): &&(u64, _)| nanos.is_multiple_of(*unit);
    let (unit, spellings) = UNITS[1..].iter().find(divides).ok_or(fmt::Error)?;
    match nanos / unit {
        1 => f.write_str(spellings[0]),
        count => write!(f, "{count}{}", spellings[1]),
    }
}
