//! The engine's observers of fibers.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::{Context, Hooks, Move, Switch};
use crate::globals::global;
use crate::guard::{contain, out_of_line};
use crate::signals::Signals;
use crate::{probe, reserved, swoole, sys, top_frame};

type Raw = *mut sys::zend_fiber_context;

pub fn register<H: Hooks>() {
    if reserved::index().is_some() {
        // SAFETY: PHP is starting.
        unsafe {
            sys::zend_observer_fiber_init_register(Some(init));
            sys::zend_observer_fiber_switch_register(Some(switch::<H>));
            sys::zend_observer_fiber_destroy_register(Some(destroy::<H>));
        }
    }
}

#[inline(always)]
fn context(raw: Raw) -> Context {
    if raw == global!(executor.main_fiber_context) {
        return Context::main();
    }
    let words = raw.wrapping_byte_add(offset_of!(sys::zend_fiber_context, reserved)).cast::<usize>();
    Context { word: words.wrapping_add(reserved::index().unwrap_or(0)) }
}

/// Some releases of Swoole leave the word as they found it on the heap.
extern "C" fn init(raw: Raw) {
    contain("make a fiber", || context(raw).set(0));
}

extern "C" fn destroy<H: Hooks>(raw: Raw) {
    if Signals::own().is_watched.load(Relaxed) {
        contain("free a fiber", || H::destroy(context(raw)));
    }
}

extern "C" fn switch<H: Hooks>(from: Raw, to: Raw) {
    contain("switch fibers", || {
        // Among thousands of fibers, any more of a C stack than PHP uses itself is out of the cache. So while nothing is
        // profiled, this saves no registers and calls nothing.
        match (!Signals::own().is_watched.load(Relaxed)).then(|| describe(from, to)).filter(Switch::shows_stack) {
            Some(switch) => mark(&switch),
            None => out_of_line((from, to), |(from, to)| report::<H>(from, to)),
        }
    });
}

/// All that is done while nothing is profiled.
#[inline(always)]
fn mark(switch: &Switch) {
    switch.from.set(if switch.shows_stack() { top_frame() } else { 0 } | usize::from(switch.is_inwards()));
    switch.to.set(Context::IS_ACTIVE);
    Signals::own().context.store(switch.to.word as usize, Relaxed);
}

#[inline(always)]
fn report<H: Hooks>(from: Raw, to: Raw) {
    fetch_stack(to);
    let (signals, mut switch) = (Signals::own(), describe(from, to));
    if !switch.shows_stack() {
        swoole::keep_interrupts_from_scheduler();
    }
    if !signals.is_watched.load(Relaxed) {
        return mark(&switch);
    }
    // The stack of a fiber that ends is freed next. Either the ticker sees this store, or we see its tick.
    signals.page.store(0, Relaxed);
    (switch.kind == Move::End).then(|| fence(SeqCst));
    if signals.ticks.load(Relaxed) > 0 {
        switch.ticks = probe::take_ticks();
    }
    H::switch(&switch);
    switch.from.set(switch.from.get() & !Context::IS_ACTIVE | usize::from(switch.is_inwards()));
    switch.to.set(switch.to.get() | Context::IS_ACTIVE);
    signals.context.store(switch.to.word as usize, Relaxed);
}

/// When the next fiber is suspended again, [`report`] runs on a part of its C stack that PHP seldom uses. Among thousands
/// of fibers, waiting for that memory would take an eighth of the time. The lines above it have the fiber's registers.
#[inline(always)]
fn fetch_stack(to: Raw) {
    // SAFETY: PHP keeps the context during a switch.
    let registers = unsafe { (*to).handle } as usize;
    (-7..3).for_each(|line| crate::prefetch(registers.wrapping_add_signed(64 * line)));
}

#[inline(always)]
fn describe(raw_from: Raw, raw_to: Raw) -> Switch {
    let (from, to) = (context(raw_from), context(raw_to));
    // SAFETY: PHP keeps both contexts during a switch, and one of the class `Fiber` lies within a `zend_fiber`.
    unsafe {
        let (kind, inner) = match to.get() {
            _ if (*raw_from).status == sys::ZEND_FIBER_STATUS_DEAD => (Move::End, raw_from),
            word if word & Context::IS_ACTIVE != 0 || to.word == Context::main().word => (Move::Suspend, raw_from),
            0 => (Move::Start, raw_to),
            _ => (Move::Resume, raw_to),
        };
        let is_native = (*inner).kind == sys::zend_ce_fiber.cast();
        let base = match is_native && matches!(kind, Move::Suspend | Move::Resume) {
            true => (*inner.byte_sub(offset_of!(sys::zend_fiber, context)).cast::<sys::zend_fiber>()).stack_bottom,
            false => std::ptr::null_mut(),
        };
        Switch { kind, is_native, ticks: 0, from, to, base }
    }
}
