//! The notes of spent keys, for many threads. A key's note is written only under its shard's lock.

use alloc::boxed::Box;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::OnceLock;

use super::refusals::{Note, Refusals, SIZES, Sizing, place};
use crate::algorithm::memory::try_boxed;
use crate::config::Config;
use crate::sync::AtomicU64;

// Relaxed is enough, since the two words check each other and publish nothing else.
#[derive(Default)]
struct SharedNote {
    until: AtomicU64,
    check: AtomicU64,
}

pub(super) struct SharedRefusals {
    /// One for each of the `SIZES`. Outgrown ones stay, since a thread may still be reading them.
    levels: [OnceLock<Box<[SharedNote]>>; SIZES.len()],
    /// The level in use. It only rises, so whoever next holds a key's lock never misses its note.
    level: AtomicUsize,
    sizing: Sizing,
}

impl SharedRefusals {
    pub(super) fn new(config: &Config) -> Self {
        let refusals =
            Self { levels: Default::default(), level: 0.into(), sizing: Sizing::new(config) };
        if config.preallocated.is_some() {
            (&refusals).grow(usize::MAX);
        }
        refusals
    }

    #[inline]
    fn note(&self, digest: u64) -> Option<&SharedNote> {
        let notes = self.levels.get(self.level.load(Relaxed))?.get()?;
        notes.get(place(digest, notes.len()))
    }

    #[inline]
    pub(super) fn get(&self, digest: u64) -> Option<Note> {
        let SharedNote { until, check } = self.note(digest)?;
        Some(Note { until: until.load(Relaxed), check: check.load(Relaxed) })
    }

    pub(super) fn bytes(&self) -> usize {
        self.levels.iter().flat_map(OnceLock::get).map(|notes| size_of_val(&**notes)).sum()
    }
}

impl Refusals for &SharedRefusals {
    #[inline]
    fn set(&mut self, digest: u64, note: Note) {
        if let Some(SharedNote { until, check }) = self.note(digest) {
            until.store(note.until, Relaxed);
            check.store(note.check, Relaxed);
        }
    }

    fn grow(&mut self, slots: usize) {
        let level = self.sizing.level(slots).max(self.level.load(Relaxed));
        if self.levels[level].get().is_none()
            && let Some(notes) = try_boxed(SIZES[level], SharedNote::default)
        {
            self.levels[level].get_or_init(|| notes);
            self.level.fetch_max(level, Relaxed);
        }
    }
}
