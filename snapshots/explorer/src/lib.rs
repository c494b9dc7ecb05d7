//! Maps, solves and fuzzes carved calls, and finds all paths of a function.
