//! The tables' secret-keyed hash.
//!
//! A message is a fixed layout of word pairs. NH (Black, Halevi, Krawczyk, Krovetz and Rogaway)
//! sums one product per pair, and two messages reach the same 128-bit sum with probability at
//! most 2^-64. Multiply-shift (Dietzfelbinger and others) cuts that to 64 bits and adds 2^-63.
//!
//! Those bounds hold for any one difference between digests, not only for zero. So, as in ENH
//! (Boesgaard and others), one word can be hashed apart and added: messages that differ elsewhere
//! keep those bounds, and those that differ only there have multiply-shift's. For most integers
//! and addresses that word is the whole key, and its path to the digest is a short one.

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
    header: Pair,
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
            header: halves(draw()),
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

    /// The digest of a message, from the sum of its terms and the word that is in none of them.
    #[inline]
    pub(crate) fn finish(&self, sum: u128, word: u64) -> u64 {
        // One to one. Without it, counters would form lattices that crowd some buckets.
        let scramble = |hash: u64| hash.swap_bytes().wrapping_mul(self.scrambler);
        let wide = u128::from(word)
            .wrapping_mul(self.word_multiplier)
            .wrapping_add(sum.wrapping_mul(self.sum_multiplier));
        scramble(halves(wide)[1])
    }
}

impl Lane {
    /// The term for what a part is. It must tell apart bodies of different lengths.
    #[inline]
    pub(crate) fn header(&self, header: Pair) -> u128 {
        term(self.header, header)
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
