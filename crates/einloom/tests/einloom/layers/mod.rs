//! Layers and losses: against PyTorch, and where it has nothing to say.

mod adapting;
mod ctc;
mod edges;
mod experts;
mod fixture;
mod inferred_sizes;
mod initial_weights;
mod linear_recurrences;
mod misuse;
mod modes;
mod narrow_floats;
mod packing;
mod pytorch;
