//! State that a forked child starts anew, as its parent's threads are gone and may hold its locks for ever.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How many forks lie between the first process and this one.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// For a forked child, before it uses any [`PerProcess`].
pub fn abandon_all() {
    GENERATION.fetch_add(1, Relaxed);
}

/// A static that has its default value in each new process.
pub struct PerProcess<T: 'static>(AtomicPtr<(u64, T)>, PhantomData<&'static T>);

impl<T: Default + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    pub fn get(&self) -> &'static T {
        let (generation, known) = (GENERATION.load(Relaxed), self.0.load(Acquire));
        // SAFETY: a pointer that is not null came from a box that is never freed.
        unsafe {
            if let Some((_, value)) = known.as_ref().filter(|(made_in, _)| *made_in == generation) {
                return value;
            }
            let new = Box::into_raw(Box::new((generation, T::default())));
            &(*self.0.compare_exchange(known, new, AcqRel, Acquire).err().unwrap_or(new)).1
        }
    }
}

/// For data that stays sound whichever step a panic interrupted.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
