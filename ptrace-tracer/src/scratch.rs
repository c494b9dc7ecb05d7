//! The private folders that runs work in.

/// Removes the scratch folders of tracers whose process is dead.
pub fn remove_leftovers() {}
