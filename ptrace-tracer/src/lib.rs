//! Confines, runs, covers and carves a real process.
