//! How a table is reached: by its one owner, or by many threads.
//!
//! A lock is a version, which is odd while someone holds it. So a reader can do without the lock:
//! if the version was even before and is the same afterwards, nobody wrote in between.

use crate::word::Word;

pub(crate) trait Access {
    /// The version at which the lock was last free.
    fn version(lock: &Word) -> u64;

    /// Whether the lock has been free ever since it had this version.
    fn is_unchanged(lock: &Word, version: u64) -> bool;

    /// Takes the lock if it is unchanged.
    fn try_hold(lock: &Word, version: u64) -> bool;

    /// Frees a lock that was taken at this version.
    fn release(lock: &Word, version: u64);

    /// Waits a little before the next try, and longer the more often it has been called.
    fn pause(tries: &mut u32);
}

/// The caller has `&mut`. It still marks what it holds, so that neither a stack nor a search for
/// room takes a slot twice.
pub(crate) struct Owner;

impl Access for Owner {
    #[inline(always)]
    fn version(_lock: &Word) -> u64 {
        0
    }

    #[inline(always)]
    fn is_unchanged(_lock: &Word, _version: u64) -> bool {
        true
    }

    #[inline(always)]
    fn try_hold(lock: &Word, _version: u64) -> bool {
        let is_free = lock.get() == 0;
        lock.set(1);
        is_free
    }

    #[inline(always)]
    fn release(lock: &Word, _version: u64) {
        lock.set(0);
    }

    fn pause(_tries: &mut u32) {}
}

#[cfg(feature = "std")]
pub(crate) use threads::Threads;

#[cfg(feature = "std")]
mod threads {
    use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
    use core::sync::atomic::fence;

    use super::{Access, Word};

    /// A holder runs for tens of nanoseconds. One that outlasts this many doublings of the pause
    /// has lost its core, and needs ours.
    const SPINS: u32 = 3;

    /// Sequence locks, ordered as in Boehm's "Can seqlocks get along with programming language
    /// memory models?". Every word that a lock guards is read and written with `Relaxed`.
    pub(crate) struct Threads;

    impl Access for Threads {
        #[inline(always)]
        fn version(lock: &Word) -> u64 {
            // Reads the last holder's Release, so all that it wrote happens before all that we do.
            lock.atomic().load(Acquire) & !1
        }

        #[inline(always)]
        fn is_unchanged(lock: &Word, version: u64) -> bool {
            // If we read anything that a later holder wrote, this fence pairs with the one after
            // its compare-and-swap, and we must see that the version moved.
            fence(Acquire);
            lock.get() == version
        }

        #[inline(always)]
        fn try_hold(lock: &Word, version: u64) -> bool {
            // Versions never repeat, so on success `version` above already ordered us after the
            // last holder. What we read since then is whole: the next holder follows our release.
            let held = lock.atomic().compare_exchange(version, version + 1, Acquire, Relaxed);
            fence(Release);
            held.is_ok()
        }

        #[inline(always)]
        fn release(lock: &Word, version: u64) {
            // Release keeps our reads and writes before the next holder's. A plain store will do,
            // since nobody else changes an odd version.
            lock.atomic().store(version + 2, Release);
        }

        #[cold]
        fn pause(tries: &mut u32) {
            if *tries < SPINS {
                (0..16 << *tries).for_each(|_| core::hint::spin_loop());
                *tries += 1;
            } else {
                std::thread::yield_now();
            }
        }
    }
}
