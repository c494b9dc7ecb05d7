//! A stack of solvers, cheapest first.
