//! Abandoning work that nobody waits for any more, as after Ctrl-C in Python.
//!
//! That is done by unwinding, where an error could be taken for a result: a sweep would write it as a row.

use std::cell::RefCell;
use std::rc::Rc;

/// It is called at each instant of a run and each block of a file, and unwinds to end the work.
pub type InterruptCheck = Rc<dyn Fn()>;

thread_local! {
    static CHECK: RefCell<Option<InterruptCheck>> = const { RefCell::new(None) };
}

/// Sets this thread's, and returns the one before.
pub fn replace_interrupt_check(check: Option<InterruptCheck>) -> Option<InterruptCheck> {
    CHECK.replace(check)
}

pub(crate) fn is_possible() -> bool {
    CHECK.with_borrow(Option::is_some)
}

pub(crate) fn check() {
    // A check may run a signal's handler, which may start work of its own.
    if let Some(check) = CHECK.with_borrow(Option::clone) {
        check();
    }
}
