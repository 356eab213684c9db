//! What holds of assignments and plans, whatever runs them.

mod verifier;
