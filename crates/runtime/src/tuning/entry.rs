//! A decision, and what it holds for.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// All that the best schedule depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    /// The version of einloom.
    pub version: String,
    /// The processor's name and model, or the GPU's name.
    pub processor: String,
    /// The instruction set, or the GPU's interface.
    pub isa: String,
    /// The number of threads: on a GPU, those of a workgroup.
    pub threads: usize,
    /// A hash of the kernel's structure and of its candidates.
    pub kernel: u64,
}

/// The outcome of tuning one kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// What it holds for.
    pub key: Key,
    /// The ops that the kernel came from, for people to read.
    pub ops: String,
    /// The position of the fastest candidate.
    pub candidate: usize,
    /// How many times as fast as the heuristic's that was.
    pub speedup: f64,
}

impl Key {
    /// The key of a kernel in this build, on this processor.
    pub fn here(isa: &str, threads: usize, kernel: u64) -> Key {
        static PROCESSOR: LazyLock<String> = LazyLock::new(processor);
        Key {
            version: env!("CARGO_PKG_VERSION").into(),
            processor: PROCESSOR.clone(),
            isa: isa.into(),
            threads,
            kernel,
        }
    }
}

/// This processor's name. Virtual machines give many models one name, so the signature comes too.
#[cfg(target_arch = "x86_64")]
pub fn processor() -> String {
    use std::arch::x86_64::__cpuid;
    const SIGNATURE: u32 = 1;
    const BRAND: [u32; 3] = [0x8000_0002, 0x8000_0003, 0x8000_0004];
    let words = BRAND.into_iter().map(__cpuid).flat_map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx]);
    let brand: String = words.flat_map(u32::to_le_bytes).map(char::from).filter(|c| !c.is_control()).collect();
    format!("{} ({:x})", brand.trim(), __cpuid(SIGNATURE).eax)
}

/// This processor's name.
#[cfg(not(target_arch = "x86_64"))]
pub fn processor() -> String {
    std::env::consts::ARCH.into()
}
