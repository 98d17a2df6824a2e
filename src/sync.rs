//! Locks and atomic numbers, as this crate uses them.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

/// About a microsecond in all, which is less than it costs to sleep.
const PAUSES: usize = 64;

/// Ignores poisoning. The only code that can panic under a lock is a user's clock, and that never
/// runs while a write is half done.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// As `lock`, but it stays away for a moment if the mutex is busy. The holder can then make many calls
/// in a row, where taking turns would move the data between processors for each.
#[inline(always)]
pub(crate) fn lock_patiently<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    match mutex.try_lock() {
        Ok(guard) => guard,
        Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        Err(TryLockError::WouldBlock) => pause_and_lock(mutex),
    }
}

#[cold]
fn pause_and_lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    (0..PAUSES).for_each(|_| core::hint::spin_loop());
    lock(mutex)
}

#[cfg(target_has_atomic = "64")]
pub(crate) use core::sync::atomic::AtomicU64;

/// Stands in for the atomic type on processors that lack it.
#[cfg(not(target_has_atomic = "64"))]
#[derive(Debug, Default)]
pub(crate) struct AtomicU64(Mutex<u64>);

#[cfg(not(target_has_atomic = "64"))]
impl AtomicU64 {
    pub(crate) fn load(&self, _: core::sync::atomic::Ordering) -> u64 {
        *lock(&self.0)
    }

    pub(crate) fn store(&self, value: u64, _: core::sync::atomic::Ordering) {
        *lock(&self.0) = value;
    }

    pub(crate) fn fetch_add(&self, more: u64, _: core::sync::atomic::Ordering) -> u64 {
        let mut value = lock(&self.0);
        let sum = value.wrapping_add(more);
        core::mem::replace(&mut value, sum)
    }
}
