//! How a sliding window's entries lie in memory. The rules that make them are in `sliding`.
//!
//! Entries form a ring of words. A narrow entry is one word: the low 56 bits of the time at which
//! its permits come back, then eight bits of count. That is enough, because no window is as long as
//! 2^56 ns. If any count needs more bits, every entry is wide and has a second word.

/// Two entries for each hundredth of the limit and one for each slice of the window, which is the
/// most that refunds can leave, and four for the hundredths and slices that are cut at its ends.
pub(crate) const MAX_ENTRIES: usize = 304;
const COUNT_BITS: u32 = 8;
pub(super) const MAX_NARROW: u64 = (1 << COUNT_BITS) - 1;

/// Permits that come back together.
#[derive(Clone, Copy, Default, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    /// Nanoseconds from the time that the entry was read or written against.
    pub(crate) back_in: u64,
    pub(crate) count: u64,
}

/// Any kind of log, opened for reading or writing. Index 0 is its oldest entry.
pub(crate) struct Ring<Words> {
    words: Words,
    /// The word at which the newest entry begins.
    end: usize,
    pub(super) length: usize,
    /// The sum of the entries' counts.
    pub(super) used: u64,
    wide: bool,
    /// With fewer entries than this, the log should move to smaller storage.
    pub(super) shrink_below: usize,
}

impl<Words: AsRef<[u64]>> Ring<Words> {
    #[inline(always)]
    pub(super) fn new(
        words: Words,
        (end, length): (u16, u16),
        used: u64,
        wide: bool,
        shrink_below: u8,
    ) -> Self {
        Self {
            words,
            end: end.into(),
            length: length.into(),
            used,
            wide,
            shrink_below: shrink_below.into(),
        }
    }

    #[inline(always)]
    pub(super) fn extent(&self) -> (u16, u16) {
        (self.end as u16, self.length as u16)
    }

    #[inline(always)]
    fn place(&self, index: usize) -> usize {
        let place = self.end.wrapping_sub((self.length - 1 - index) << u32::from(self.wide));
        place.min(place.wrapping_add(self.words.as_ref().len()))
    }

    #[inline(always)]
    pub(super) fn capacity(&self) -> usize {
        (self.words.as_ref().len() >> u32::from(self.wide)).min(MAX_ENTRIES)
    }

    /// `base` is the time of the latest write.
    #[inline(always)]
    pub(super) fn get(&self, index: usize, base: u64) -> Entry {
        let (words, place) = (self.words.as_ref(), self.place(index));
        let back_in = words[place].wrapping_sub(base << COUNT_BITS) >> COUNT_BITS;
        Entry {
            back_in,
            count: if self.wide { words[place + 1] } else { words[place] & MAX_NARROW },
        }
    }
}

impl Ring<&mut [u64]> {
    /// Removes the oldest entries, which leaves `used` permits.
    #[inline(always)]
    pub(super) fn drop_oldest(&mut self, entries: usize, used: u64) {
        (self.length, self.used) = (self.length - entries, used);
    }

    /// Lowers an entry's count by up to `permits`.
    pub(super) fn take_from(&mut self, index: usize, permits: u64) {
        let permits = permits.min(self.get(index, 0).count);
        self.words[self.place(index) + usize::from(self.wide)] -= permits;
        self.used -= permits;
    }

    /// Makes every entry come back earlier by `span`.
    pub(super) fn move_back(&mut self, span: u64) {
        for index in 0..self.length {
            let place = self.place(index);
            self.words[place] = self.words[place].wrapping_sub(span << COUNT_BITS);
        }
    }

    /// Adds an entry, unless the ring is full or too narrow for it.
    #[inline(always)]
    pub(super) fn try_push(&mut self, entry: Entry, base: u64) -> Option<()> {
        let next = self.end + (1 << u32::from(self.wide));
        let place = if next < self.words.len() { next } else { 0 };
        (self.length < self.capacity()).then_some(())?;
        self.try_write(place, entry, base)?;
        (self.end, self.length, self.used) = (place, self.length + 1, self.used + entry.count);
        Some(())
    }

    /// Replaces the newest entry, unless the ring is too narrow for the new one.
    #[inline(always)]
    pub(super) fn try_replace_newest(&mut self, entry: Entry, base: u64) -> Option<()> {
        let old = self.get(self.length - 1, base);
        self.try_write(self.end, entry, base)?;
        self.used = self.used - old.count + entry.count;
        Some(())
    }

    #[inline(always)]
    fn try_write(&mut self, place: usize, entry: Entry, base: u64) -> Option<()> {
        if self.wide {
            self.words[place + 1] = entry.count;
        } else if entry.count > MAX_NARROW {
            return None;
        }
        self.words[place] =
            base.wrapping_add(entry.back_in) << COUNT_BITS | entry.count & MAX_NARROW;
        Some(())
    }
}
