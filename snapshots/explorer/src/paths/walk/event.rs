//! What a walk stops for.

use spandrel_context::PathEnding;
use spandrel_expr::ExprId;

pub(in crate::paths) enum Event {
    /// Each value of this expression leads another way. Choose a model, and `commit`.
    Choice(ExprId),
    /// The path goes on only where `safe` holds. Choose a model in which it does, and `commit`.
    Hazard {
        safe: ExprId,
        crash: PathEnding,
    },
    End(End),
}

pub(in crate::paths) enum End {
    Returned,
    /// The status may depend on the inputs, so ask for `exit_code` once the test's model is chosen.
    Exited,
    Crashed(PathEnding),
    /// It was not followed to its end.
    Open(String),
    /// The same, because it may never end.
    Exhausted(String),
}

/// A handler of a stop is run again from its start after each event that it raises.
pub(super) type Handled<T = ()> = Result<T, Event>;

pub(super) fn open<T>(reason: String) -> Handled<T> {
    Err(Event::End(End::Open(reason)))
}
