//! The tables' secret-keyed hash.
//!
//! A message is one word, a 128-bit header, and word pairs in a layout that the header fixes.
//! NH (Black, Halevi, Krawczyk, Krovetz and Rogaway) adds one product per pair to the header, and
//! two messages that differ there reach the same sum with probability at most 2^-63. Multiply-shift
//! (Dietzfelbinger and others) cuts the sum and the word to 64 bits, and adds another 2^-63.
//!
//! Most integers and addresses fit the word, and have no pairs.

use super::sip::{Sip, halves};
use crate::divisor::product;

/// How many parts a message can have. Each has a lane of key material to itself.
pub(crate) const LANES: usize = 3;
/// The longest text that NH takes in one piece.
const BLOCK: usize = 256;

type Pair = [u64; 2];

/// The key material for one part of a message.
#[derive(Clone)]
pub(crate) struct Lane {
    shape: Pair,
    body: [Pair; BLOCK / 16],
    /// Shortens what does not fit one block.
    pub(crate) sip: Sip,
}

#[derive(Clone)]
pub(crate) struct Hasher {
    /// These three are odd.
    sum_multiplier: u128,
    word_multiplier: u128,
    scrambler: u64,
    pub(crate) lanes: [Lane; LANES],
}

impl Hasher {
    pub(crate) fn new(seed: u128) -> Self {
        let mut drawn = 0;
        let mut draw = || {
            drawn += 1;
            Sip::new(seed).word(drawn).finish(&[])
        };
        let lanes = core::array::from_fn(|_| Lane {
            shape: halves(draw()),
            body: core::array::from_fn(|_| halves(draw())),
            sip: Sip::new(draw()),
        });
        Self {
            sum_multiplier: draw() | 1,
            word_multiplier: draw() | 1,
            scrambler: draw() as u64 | 1,
            lanes,
        }
    }

    /// The digest of a message, from its word and the sum of its header and terms.
    #[inline]
    pub(crate) fn finish(&self, sum: u128, word: u64) -> u64 {
        let word = u128::from(word).wrapping_mul(self.word_multiplier);
        let [_, hash] = halves(word.wrapping_add(sum.wrapping_mul(self.sum_multiplier)));
        // One to one. Without it, counters would form lattices that crowd some buckets.
        hash.swap_bytes().wrapping_mul(self.scrambler)
    }
}

impl Lane {
    /// The term for a later part's kind and length. The first part's are in the header.
    #[inline]
    pub(crate) fn shape(&self, shape: u64) -> u128 {
        term(self.shape, [shape, 0])
    }

    #[inline]
    pub(crate) fn pair(&self, pair: Pair) -> u128 {
        term(self.body[0], pair)
    }

    #[inline]
    pub(crate) fn bytes(&self, bytes: &[u8]) -> u128 {
        match bytes.len() {
            ..8 => self.pair(pack(bytes)),
            // Most keys. Four reads that overlap as needed, since a branch on length mispredicts.
            8..=32 => {
                let word =
                    |at: usize| bytes[at..].first_chunk().map_or(0, |w| u64::from_le_bytes(*w));
                let end = bytes.len() - 8;
                let front = self.pair([word(0), word(end.min(8))]);
                front.wrapping_add(term(self.body[1], [word(end.min(16)), word(end)]))
            }
            _ => self.long(bytes),
        }
    }

    fn long(&self, bytes: &[u8]) -> u128 {
        if bytes.len() > BLOCK {
            let sums = bytes.chunks(BLOCK).flat_map(|block| halves(self.bytes(block)));
            return self.pair(halves(sums.fold(self.sip, Sip::word).finish(&[])));
        }
        // The last pair overlaps the one before it, which saves padding.
        let (whole, _) = bytes[..bytes.len() - 1].as_chunks::<16>();
        let last = self.pair(pack(&bytes[bytes.len() - 16..]));
        let terms = whole.iter().zip(&self.body[1..]).map(|(pair, key)| term(*key, pack(pair)));
        terms.fold(last, u128::wrapping_add)
    }
}

#[inline]
fn term(key: Pair, [a, b]: Pair) -> u128 {
    product(key[0].wrapping_add(a), key[1].wrapping_add(b))
}

/// Up to 16 bytes as a pair, by reads that may overlap. Equal lengths never give equal pairs.
#[inline]
fn pack(bytes: &[u8]) -> Pair {
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        [u64::from_le_bytes(*first), u64::from_le_bytes(*last)]
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        [u32::from_le_bytes(*first).into(), u32::from_le_bytes(*last).into()]
    } else {
        [bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0]
    }
}
