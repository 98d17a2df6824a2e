//! SipHash-2-4 with 128-bit output (Aumasson and Bernstein).
//!
//! The standard library's is neither `const` nor promised to stay the same, and stored names and
//! checksums must.

#[derive(Clone, Copy)]
pub(crate) struct Sip {
    v: [u64; 4],
    length: u8,
}

impl Sip {
    pub(crate) const fn new(key: u128) -> Self {
        let [low, high] = halves(key);
        let v = [
            low ^ u64::from_be_bytes(*b"somepseu"),
            high ^ u64::from_be_bytes(*b"dorandom") ^ 0xee,
            low ^ u64::from_be_bytes(*b"lygenera"),
            high ^ u64::from_be_bytes(*b"tedbytes"),
        ];
        Self { v, length: 0 }
    }

    /// Adds eight bytes, least significant first.
    #[inline]
    pub(crate) const fn word(mut self, word: u64) -> Self {
        self.v[3] ^= word;
        self = self.round().round();
        self.v[0] ^= word;
        self.length = self.length.wrapping_add(8);
        self
    }

    /// Adds the length as a word, then the bytes, filled with zeros to a whole word.
    pub(crate) const fn field(self, bytes: &[u8]) -> Self {
        let (sip, tail) = self.word(bytes.len() as u64).whole_words(bytes);
        if tail.is_empty() { sip } else { sip.word(little_endian(tail)) }
    }

    /// Adds the last bytes of the message and gives the hash.
    pub(crate) const fn finish(self, bytes: &[u8]) -> u128 {
        let (mut sip, tail) = self.whole_words(bytes);
        let length = sip.length as u64 + tail.len() as u64;
        sip = sip.word(little_endian(tail) | length << 56);
        sip.v[2] ^= 0xee;
        sip = sip.round().round().round().round();
        let low = sip.fold();
        sip.v[1] ^= 0xdd;
        (sip.round().round().round().round().fold() as u128) << 64 | low as u128
    }

    const fn whole_words(mut self, mut bytes: &[u8]) -> (Self, &[u8]) {
        while let Some((word, rest)) = bytes.split_first_chunk() {
            self = self.word(u64::from_le_bytes(*word));
            bytes = rest;
        }
        (self, bytes)
    }

    const fn fold(self) -> u64 {
        self.v[0] ^ self.v[1] ^ self.v[2] ^ self.v[3]
    }

    #[inline]
    const fn round(mut self) -> Self {
        let [mut a, mut b, mut c, mut d] = self.v;
        a = a.wrapping_add(b);
        c = c.wrapping_add(d);
        b = b.rotate_left(13) ^ a;
        d = d.rotate_left(16) ^ c;
        c = c.wrapping_add(b);
        a = a.rotate_left(32).wrapping_add(d);
        self.v = [a, b.rotate_left(17) ^ c, c.rotate_left(32), d.rotate_left(21) ^ a];
        self
    }
}

/// The low word, then the high one.
#[inline]
pub(crate) const fn halves(wide: u128) -> [u64; 2] {
    [wide as u64, (wide >> 64) as u64]
}

const fn little_endian(mut tail: &[u8]) -> u64 {
    let mut word = 0;
    while let [rest @ .., last] = tail {
        word = word << 8 | *last as u64;
        tail = rest;
    }
    word
}
