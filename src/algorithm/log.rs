//! Where a sliding window's entries are kept: in the slot, or on the heap if there are many.

use alloc::boxed::Box;

use super::memory::{LogMemory, try_boxed};
use super::ring::{Entry, MAX_ENTRIES, MAX_NARROW, Ring};

/// Every log may have this many entries without drawing on the budget.
pub(crate) const FREE_ENTRIES: usize = 8;
/// A log this short lies in its slot.
const INLINE_ENTRIES: usize = 4;

/// The fields are those of a [`Ring`], each as small as its variant allows.
#[derive(Clone)]
pub(crate) enum Log {
    Inline {
        end: u16,
        length: u16,
        used: u16,
        words: [u64; INLINE_ENTRIES],
    },
    /// One wide entry. Every log can be merged down to this, even if the allocator fails.
    Single {
        end: u16,
        length: u16,
        used: u64,
        words: [u64; 2],
    },
    Heap {
        end: u16,
        length: u16,
        wide: bool,
        shrink_below: u8,
        used: u64,
        words: Box<[u64]>,
    },
}

impl Log {
    pub(crate) const EMPTY: Self =
        Self::Inline { end: 0, length: 0, used: 0, words: [0; INLINE_ENTRIES] };

    #[inline(always)]
    pub(crate) fn ring(&self) -> Ring<&[u64]> {
        match *self {
            Self::Inline { end, length, used, ref words } => {
                Ring::new(words, (end, length), used.into(), false, 0)
            }
            Self::Single { end, length, used, ref words } => {
                Ring::new(words, (end, length), used, true, 0)
            }
            Self::Heap { end, length, wide, shrink_below, used, ref words } => {
                Ring::new(words, (end, length), used, wide, shrink_below)
            }
        }
    }

    /// If `change` gives `None`, the log stays as it was. It must not have pushed an entry by then.
    ///
    /// Each kind of log gets its own copy of `change`, which spares it a test at every access.
    #[inline(always)]
    pub(crate) fn try_edit<T>(
        &mut self,
        change: impl FnOnce(&mut Ring<&mut [u64]>) -> Option<T>,
    ) -> Option<T> {
        let result;
        match self {
            Self::Inline { end, length, used, words } => {
                let mut ring = Ring::new(&mut words[..], (*end, *length), (*used).into(), false, 0);
                result = change(&mut ring)?;
                ((*end, *length), *used) = (ring.extent(), ring.used as u16);
            }
            Self::Single { end, length, used, words } => {
                let mut ring = Ring::new(&mut words[..], (*end, *length), *used, true, 0);
                result = change(&mut ring)?;
                ((*end, *length), *used) = (ring.extent(), ring.used);
            }
            Self::Heap { end, length, wide: false, shrink_below, used, words } => {
                let mut ring =
                    Ring::new(&mut words[..], (*end, *length), *used, false, *shrink_below);
                result = change(&mut ring)?;
                ((*end, *length), *used) = (ring.extent(), ring.used);
            }
            Self::Heap { end, length, wide: true, shrink_below, used, words } => {
                let mut ring =
                    Ring::new(&mut words[..], (*end, *length), *used, true, *shrink_below);
                result = change(&mut ring)?;
                ((*end, *length), *used) = (ring.extent(), ring.used);
            }
        }
        Some(result)
    }

    /// Makes every entry come back earlier by `span`, for a partition that moves back to another clock.
    pub(crate) fn move_back(&mut self, span: u64) {
        self.try_edit(|ring| {
            ring.move_back(span);
            Some(())
        });
    }

    /// The entries, oldest first, against the time of the latest write.
    pub(crate) fn entries(&self, base: u64) -> impl ExactSizeIterator<Item = Entry> {
        let ring = self.ring();
        (0..ring.length).map(move |index| ring.get(index, base))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        if let Self::Heap { words, .. } = self { size_of_val(&**words) } else { 0 }
    }

    /// The bytes that count against the budget.
    fn charged_bytes(&self) -> isize {
        match self {
            Self::Heap { wide, words, .. } if words.len() > FREE_ENTRIES << u32::from(*wide) => {
                size_of_val(&**words) as isize
            }
            _ => 0,
        }
    }

    /// Empties the log, and gives its memory back.
    #[inline]
    pub(crate) fn release(&mut self, memory: &mut LogMemory<'_>) {
        self.replace(Self::EMPTY, memory);
    }

    #[inline(always)]
    fn replace(&mut self, new: Self, memory: &mut LogMemory<'_>) {
        let old = core::mem::replace(self, new);
        match (&mut memory.stock, old) {
            (Some(stock), Self::Heap { words, .. }) => stock.put_back(words),
            (Some(_), _) => {}
            (None, old) => memory.budget.spare += old.charged_bytes() - self.charged_bytes(),
        }
    }

    /// Replaces the entries, and moves to storage of a fitting size if it can get one. Entries that
    /// still do not fit are merged. `base` is the time of the latest write, and `expected_max` is
    /// the length beyond which growing is a waste.
    pub(crate) fn store(
        &mut self,
        mut entries: &mut [Entry],
        base: u64,
        expected_max: usize,
        memory: &mut LogMemory<'_>,
    ) {
        let mut wide = is_wide(entries);
        self.resize(entries, wide, expected_max, memory);
        let (charged, length) = (self.charged_bytes(), entries.len());
        while !self.try_fill(entries, wide, base) {
            entries = merge_smallest(entries);
            wide = is_wide(entries);
        }
        memory.budget.coarsened += u64::from(entries.len() < length);
        if memory.stock.is_none() {
            memory.budget.spare += charged - self.charged_bytes();
        }
    }

    fn resize(
        &mut self,
        entries: &[Entry],
        wide: bool,
        expected_max: usize,
        memory: &mut LogMemory<'_>,
    ) {
        let length = entries.len();
        let fits_slot = if wide { 1 } else { INLINE_ENTRIES };
        if length <= fits_slot {
            return self.release(memory);
        }
        let held = self.heap_bytes() / size_of::<u64>();
        let words = match &mut memory.stock {
            Some(_) if held > 0 => None,
            Some(stock) => stock.take(),
            None => {
                let most = if length <= expected_max { expected_max } else { MAX_ENTRIES };
                let wanted = length.next_power_of_two().min(most).min(MAX_ENTRIES);
                let wanted =
                    if wide { wanted * 2 } else { wanted.max(FREE_ENTRIES).next_multiple_of(2) };
                let spare =
                    (memory.budget.spare + self.charged_bytes()) / size_of::<u64>() as isize;
                let size = if wanted as isize <= spare {
                    wanted
                } else {
                    // Merging adds counts together, which can make a narrow log wide.
                    let merges_wide =
                        entries.iter().map(|entry| entry.count).sum::<u64>() > MAX_NARROW;
                    wanted.min(held.max(FREE_ENTRIES << usize::from(merges_wide)))
                };
                (size != held).then(|| try_boxed(size, || 0)).flatten()
            }
        };
        if let Some(words) = words {
            // Logs from a stock have one size, so they can only shrink into the slot.
            let shrink_below = if memory.stock.is_some() {
                1
            } else {
                // One short of a full slot, so that a log on the border stays where it is.
                (words.len() / 16 + 1).max(fits_slot - 1) as u8
            };
            self.replace(
                Self::Heap { end: 0, length: 0, wide, shrink_below, used: 0, words },
                memory,
            );
        }
    }

    fn try_fill(&mut self, entries: &[Entry], are_wide: bool, base: u64) -> bool {
        match self {
            Self::Heap { end, length, wide, used, .. } => {
                (*end, *length, *wide, *used) = (0, 0, are_wide, 0)
            }
            _ if are_wide => *self = Self::Single { end: 0, length: 0, used: 0, words: [0; 2] },
            _ => *self = Self::EMPTY,
        }
        self.try_edit(
            #[inline(always)]
            |ring| {
                (entries.len() <= ring.capacity()).then_some(())?;
                for &entry in entries {
                    ring.try_push(entry, base)?;
                }
                Some(())
            },
        )
        .is_some()
    }
}

fn is_wide(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| entry.count > MAX_NARROW)
}

/// Merges the two neighbours with the smallest sum into the later one, so permits come back late
/// and never early.
fn merge_smallest(entries: &mut [Entry]) -> &mut [Entry] {
    let sums = entries.windows(2).map(|pair| pair[0].count + pair[1].count).enumerate();
    let (earlier, sum) = sums.min_by_key(|&(_, sum)| sum).expect("one entry always fits");
    entries[earlier + 1].count = sum;
    entries.copy_within(..earlier, 1);
    &mut entries[1..]
}
