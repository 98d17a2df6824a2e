//! Exact division by a number that is known in advance.

/// Divides by multiplying. A hardware division is slower, and x86 builds put a branch before it
/// that mispredicts on spans near 2^32 ns.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Divisor {
    value: u64,
    inverse: u64,
}

impl Divisor {
    /// Zero is taken as one.
    pub(crate) const fn new(value: u64) -> Self {
        let value = if value == 0 { 1 } else { value };
        Self { value, inverse: u64::MAX / value }
    }

    #[inline(always)]
    pub(crate) const fn get(self) -> u64 {
        self.value
    }

    #[inline(always)]
    pub(crate) fn div_rem(self, number: u64) -> (u64, u64) {
        // The inverse is short by less than 2^-64, so the guess is short by at most one.
        let guess = scale(number, self.inverse);
        let rest = number - guess * self.value;
        let short = rest >= self.value;
        (guess + u64::from(short), rest.min(rest.wrapping_sub(self.value)))
    }

    /// The quotient saturates.
    #[inline(always)]
    pub(crate) fn div_rem_wide(self, number: u128) -> (u64, u64) {
        match u64::try_from(number) {
            Ok(number) => self.div_rem(number),
            Err(_) => div_rem_wide(number, self.value.into()),
        }
    }

    #[inline(always)]
    pub(crate) fn div_ceil_wide(self, number: u128) -> u64 {
        self.div_rem_wide(number + u128::from(self.value - 1)).0
    }
}

#[cold]
fn div_rem_wide(number: u128, divisor: u128) -> (u64, u64) {
    (u64::try_from(number / divisor).unwrap_or(u64::MAX), (number % divisor) as u64)
}

#[inline(always)]
pub(crate) fn product(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}

/// `fraction / 2^64` of `whole`, rounded down.
#[inline(always)]
pub(crate) fn scale(fraction: u64, whole: u64) -> u64 {
    (product(fraction, whole) >> 64) as u64
}
