//! Integers that can be written through a shared reference.
//!
//! With `std` they are atomics, so that one table serves one owner or many threads. Without it
//! they are cells, so that the crate needs no atomic instructions.

macro_rules! word {
    ($name:ident, $integer:ty, $atomic:ident) => {
        #[derive(Default)]
        pub(crate) struct $name(
            #[cfg(feature = "std")] core::sync::atomic::$atomic,
            #[cfg(not(feature = "std"))] core::cell::Cell<$integer>,
        );

        // Relaxed: a word is written under a lock, whose Acquire and Release order it. What is
        // read without that lock is a hint, until the lock's version shows that nobody wrote.
        impl $name {
            #[inline]
            pub(crate) fn get(&self) -> $integer {
                #[cfg(feature = "std")]
                return self.0.load(core::sync::atomic::Ordering::Relaxed);
                #[cfg(not(feature = "std"))]
                return self.0.get();
            }

            #[inline]
            pub(crate) fn set(&self, value: $integer) {
                #[cfg(feature = "std")]
                self.0.store(value, core::sync::atomic::Ordering::Relaxed);
                #[cfg(not(feature = "std"))]
                self.0.set(value);
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.get() == other.get()
            }
        }
    };
}

word!(Word8, u8, AtomicU8);
word!(Word32, u32, AtomicU32);
word!(Word, u64, AtomicU64);

impl Word {
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn atomic(&self) -> &core::sync::atomic::AtomicU64 {
        &self.0
    }
}
