//! Where state lives: with one of PHP's threads, or with the process.

use std::cell::{Cell, UnsafeCell};

/// State of one of PHP's threads, which outlasts its requests. Declare one with [`per_thread!`](crate::per_thread).
///
/// Without ZTS one request runs at a time, so this is a plain static, which is faster in a shared library than a
/// thread-local.
pub struct PerThread<T> {
    in_use: Cell<bool>,
    value: UnsafeCell<T>,
}

// SAFETY: without ZTS, only the one thread that PHP runs on reaches such a static.
#[cfg(not(php_zts))]
unsafe impl<T> Sync for PerThread<T> {}

impl<T> PerThread<T> {
    pub const fn new(value: T) -> Self {
        Self { in_use: Cell::new(false), value: UnsafeCell::new(value) }
    }

    /// Runs `work` on the value, unless a caller is doing so already. A panic leaves the value out of reach for good,
    /// which switches off whatever relied on it.
    #[inline(always)]
    pub fn enter<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        if self.in_use.replace(true) {
            return None;
        }
        // SAFETY: the flag was clear, so this is the only reference, and it ends before the flag is cleared.
        let value = unsafe { &mut *self.value.get() };
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(value))).ok()?;
        self.in_use.set(false);
        Some(result)
    }

    /// Like [`PerThread::enter`], for the hottest hooks: it only checks the flag.
    ///
    /// # Safety
    /// `work` must not reach this value in another way.
    #[inline(always)]
    pub unsafe fn enter_leaf<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        // SAFETY: the flag is clear, so this is the only reference, and the caller promises that it stays so.
        (!self.in_use.get()).then(|| work(unsafe { &mut *self.value.get() }))
    }

    #[cfg(not(php_zts))]
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_with<R>(&self, work: impl FnOnce(&Self) -> R) -> Result<R, std::convert::Infallible> {
        Ok(work(self))
    }
}

/// `per_thread!(fn with_state: State = State::new());` declares a [`PerThread`] and the function that enters it.
/// With `fn with_state, in_leaf: ...`, the second function is [`PerThread::enter_leaf`].
#[macro_export]
macro_rules! per_thread {
    (fn $name:ident, $leaf:ident: $type:ty = $value:expr) => {
        $crate::storage!(STATE: $crate::PerThread<$type> = $crate::PerThread::new($value));

        #[inline(always)]
        fn $name<R>(work: impl FnOnce(&mut $type) -> R) -> Option<R> {
            STATE.try_with(|state| state.enter(work)).ok().flatten()
        }

        /// # Safety
        /// `work` must not reach this value in another way.
        #[inline(always)]
        unsafe fn $leaf<R>(work: impl FnOnce(&mut $type) -> R) -> Option<R> {
            // SAFETY: the caller's promise.
            STATE.try_with(|state| unsafe { state.enter_leaf(work) }).ok().flatten()
        }
    };
    ($(#[$doc:meta])* $visibility:vis fn $name:ident: $type:ty = $value:expr) => {
        $(#[$doc])*
        #[inline(always)]
        $visibility fn $name<R>(work: impl FnOnce(&mut $type) -> R) -> Option<R> {
            $crate::storage!(STATE: $crate::PerThread<$type> = $crate::PerThread::new($value));
            STATE.try_with(|state| state.enter(work)).ok().flatten()
        }
    };
}

#[cfg(not(php_zts))]
#[doc(hidden)]
#[macro_export]
macro_rules! storage {
    ($name:ident: $type:ty = $value:expr) => {
        static $name: $type = $value;
    };
}

#[cfg(php_zts)]
#[doc(hidden)]
#[macro_export]
macro_rules! storage {
    ($name:ident: $type:ty = $value:expr) => {
        thread_local!(static $name: $type = const { $value });
    };
}

/// A word of the process, such as a hook that ours chains to. Unlike a `OnceLock` it can be set again, as it must be
/// when Apache restarts PHP in the same process.
pub(crate) struct Slot<T>(UnsafeCell<T>);

// SAFETY: `set` asks that no other thread reads meanwhile.
unsafe impl<T: Copy> Sync for Slot<T> {}

impl<T: Copy> Slot<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: see `Sync` above.
        unsafe { *self.0.get() }
    }

    /// # Safety
    /// No other thread may be running the hook that reads it.
    pub unsafe fn set(&self, value: T) {
        // SAFETY: the caller's promise.
        unsafe { *self.0.get() = value }
    }
}
