//! Derivatives of programs.
