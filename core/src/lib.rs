//! The bridge's decisions, as a state machine over events.
