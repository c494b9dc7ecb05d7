//! Bit-vector expressions in a flat arena.
