//! Append-only segments of checksummed records, read in place.
