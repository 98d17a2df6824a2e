//! How a table is reached: by its one owner, or by many threads.

use crate::word::Word;

/// The value of a lock word while someone holds it.
pub(crate) const HELD: u64 = 0;

pub(crate) trait Access {
    /// Changes a word from `free` to `HELD`, or says that it held something else.
    fn try_hold(word: &Word, free: u64) -> bool;

    fn release(word: &Word, free: u64);

    /// Waits a little before the next try, and longer the more often it has been called.
    fn pause(tries: &mut u32);
}

/// The caller has `&mut`. It still marks what it holds, so that making room passes that over.
pub(crate) struct Owner;

impl Access for Owner {
    #[inline(always)]
    fn try_hold(word: &Word, free: u64) -> bool {
        let is_free = word.get() == free;
        if is_free {
            word.set(HELD);
        }
        is_free
    }

    #[inline(always)]
    fn release(word: &Word, free: u64) {
        word.set(free);
    }

    fn pause(_tries: &mut u32) {}
}

#[cfg(feature = "std")]
pub(crate) use threads::Threads;

#[cfg(feature = "std")]
mod threads {
    use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

    use super::{Access, HELD, Word};

    /// A holder runs for tens of nanoseconds. One that outlasts this many doublings of the pause
    /// has lost its core, and needs ours.
    const SPINS: u32 = 3;

    /// Spin locks. Every word that a lock guards is read and written with `Relaxed`.
    pub(crate) struct Threads;

    impl Access for Threads {
        #[inline(always)]
        fn try_hold(word: &Word, free: u64) -> bool {
            // Acquire reads the value of the last holder's Release, so all that it wrote happens
            // before all that we do, on weakly ordered processors too. If the word went from `free`
            // to something else and back, we still read the latest Release. A failure is Relaxed
            // because nothing guarded is touched after it.
            word.atomic().compare_exchange(free, HELD, Acquire, Relaxed).is_ok()
        }

        #[inline(always)]
        fn release(word: &Word, free: u64) {
            // Release keeps our reads and writes before the next holder's. A plain store will do,
            // since nobody else changes a word that is `HELD`.
            word.atomic().store(free, Release);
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
