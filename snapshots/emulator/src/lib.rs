//! Runs x86-64 code on concrete and symbolic values.
