//! Exact division by a number that is known in advance.

/// Divides by multiplying. A hardware division is slower, and x86 builds put a branch before it
/// that mispredicts on spans near 2^32 ns. The method is Robison's, from "N-bit unsigned division
/// via N-bit multiply-add".
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Divisor {
    value: u64,
    factor: u64,
    addend: u64,
    shift: u8,
}

impl Divisor {
    /// Zero is taken as one.
    pub(crate) const fn new(value: u64) -> Self {
        let value = if value == 0 { 1 } else { value };
        let shift = value.ilog2();
        // 2^(64 + shift) / value, rounded either way. One of the two is close enough.
        let down = ((u128::MAX >> (64 - shift)) / value as u128) as u64;
        let excess = down.wrapping_add(1).wrapping_mul(value);
        let (factor, addend) =
            if excess > 0 && excess <= 1 << shift { (down + 1, 0) } else { (down, down) };
        Self { value, factor, addend, shift: shift as u8 }
    }

    #[inline(always)]
    pub(crate) const fn get(self) -> u64 {
        self.value
    }

    #[inline(always)]
    pub(crate) fn div_rem(self, number: u64) -> (u64, u64) {
        let scaled = product(number, self.factor) + u128::from(self.addend);
        let quotient = (scaled >> 64) as u64 >> self.shift;
        (quotient, number - quotient * self.value)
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

#[cfg(test)]
mod tests {
    use super::Divisor;

    #[test]
    fn it_agrees_with_the_processor_wherever_a_quotient_changes() {
        let near_powers =
            (0..64).flat_map(|power| [!0, 0, 1, 3].map(|by| (1_u64 << power).wrapping_add(by)));
        let scattered = (1..5_000_u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (n % 64));
        for value in (1..2_000).chain(near_powers).chain(scattered).filter(|&value| value > 0) {
            let top = u64::MAX / value * value;
            for number in [0, value - 1, value, top - 1, top, u64::MAX] {
                let expected = (number / value, number % value);
                assert_eq!(Divisor::new(value).div_rem(number), expected, "{number} / {value}");
            }
        }
    }
}
