//! Stories for the tests.
