//! Functions, blocks and debug information of an ELF file.
