//! A carved call as data, and what exploring it finds.
