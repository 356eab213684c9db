//! Makes doc tests of the code on the pages under `docs/`, and in the README.

macro_rules! manuals {
    ($($(#[$condition:meta])? $name:ident $file:literal,)*) => {$(
        $(#[$condition])?
        #[doc = include_str!(concat!("../../../docs/", $file))]
        mod $name {}
    )*};
}

manuals! {
    assignments "guides/assignments.md",
    attention "guides/attention.md",
    coming_from "start/coming-from.md",
    data "guides/data.md",
    debugging "guides/debugging.md",
    distributed "guides/distributed.md",
    einsum "reference/einsum.md",
    gpu "guides/gpu.md",
    guide "start/guide.md",
    indexing "reference/indexing.md",
    layers "guides/layers.md",
    #[cfg(feature = "linalg")]
    linalg "reference/linalg.md",
    numbers "reference/numbers.md",
    optimisers "guides/optimisers.md",
    precompiling "guides/precompiling.md",
    readme "../README.md",
    recurrences "guides/recurrences.md",
    sparse "reference/sparse.md",
    stablehlo "guides/stablehlo.md",
    transforms "guides/transforms.md",
}

#[doc = include_str!("../tests/einloom/written_sizes.md")]
mod written_sizes {}
