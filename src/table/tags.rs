//! A bucket's eight one-byte tags, searched as one word.

use crate::word::Word;

/// Slots in a bucket: as many as there are bytes in a word.
pub(super) const WAYS: usize = 8;
const LOW_BITS: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

/// Written only under the gate, and only a hint outside it.
#[derive(Default)]
pub(super) struct Tags(Word);

impl Tags {
    #[inline(always)]
    pub(super) fn has(&self, way: usize, tag: u8) -> bool {
        (self.0.get() >> (way * 8)) as u8 == tag
    }

    #[inline]
    pub(super) fn set(&self, way: usize, tag: u8) {
        let (tags, shift) = (self.0.get(), way * 8);
        self.0.set(tags ^ u64::from((tags >> shift) as u8 ^ tag) << shift);
    }

    /// Every way that has this tag, and rarely the way above one.
    #[inline(always)]
    pub(super) fn candidates(&self, tag: u8) -> impl Iterator<Item = usize> {
        let difference = self.0.get() ^ (u64::from(tag) * LOW_BITS);
        let mut zeros = difference.wrapping_sub(LOW_BITS) & !difference & HIGH_BITS;
        core::iter::from_fn(move || {
            let way = (zeros != 0).then(|| zeros.trailing_zeros() as usize / 8)?;
            zeros &= zeros - 1;
            Some(way)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Tags;

    #[test]
    fn only_the_ways_with_a_tag_are_candidates() {
        let tags = Tags::default();
        for (way, tag) in [(0, 9), (2, 0x89), (3, 9), (3, 4), (5, 0xff), (7, 9)] {
            tags.set(way, tag);
        }
        assert!(tags.candidates(9).eq([0, 7]));
        assert!(tags.candidates(0x89).eq([2]));
        assert_eq!(tags.candidates(0x30).count(), 0);
        assert!((0..8).filter(|&way| tags.has(way, 9)).eq([0, 7]));
    }
}
