//! Makes doc tests of the code on the pages under `docs/`, and in the README.

macro_rules! manuals {
    ($($(#[$condition:meta])? $name:ident $file:literal,)*) => {$(
        $(#[$condition])?
        #[doc = include_str!(concat!("../../../docs/", $file))]
        mod $name {}
    )*};
}

manuals! {
    assignments "assignments.md",
    attention "attention.md",
    coming_from "coming-from.md",
    data "data.md",
    debugging "debugging.md",
    distributed "distributed.md",
    einsum "einsum.md",
    foundations "foundations.md",
    gpu "gpu.md",
    guide "guide.md",
    indexing "indexing.md",
    layers "layers.md",
    #[cfg(feature = "linalg")]
    linalg "linalg.md",
    numbers "numbers.md",
    optimisers "optimisers.md",
    readme "../README.md",
    recurrences "recurrences.md",
    serving "serving.md",
    sparse "sparse.md",
    stablehlo "stablehlo.md",
    transforms "transforms.md",
}

#[doc = include_str!("../tests/einloom/written_sizes.md")]
mod written_sizes {}
