//! A decision, what it holds for, and its text on disk.

use std::fmt::{self, Display, Formatter};
use std::sync::LazyLock;

/// The first line of an entry, which ends with the format's version.
const HEADER: &str = "einloom tuning 1\n";

/// All that the best schedule depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
#[derive(Clone, Debug, PartialEq)]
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

impl Display for Key {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Key { version, processor, isa, threads, kernel } = self;
        writeln!(f, "version {version}\nprocessor {processor}\nisa {isa}\nthreads {threads}\nkernel {kernel:016x}")
    }
}

impl Entry {
    pub(super) fn encode(&self) -> String {
        let Entry { key, ops, candidate, speedup } = self;
        let ops = ops.replace(char::is_control, " ");
        let body = format!("{HEADER}{key}ops {ops}\ncandidate {candidate}\nspeedup {speedup:.3}\n");
        format!("{body}crc32 {:08x}\n", crc32fast::hash(body.as_bytes()))
    }

    /// The entry that encodes to exactly `text`, checksum and all.
    pub(super) fn decode(text: &str) -> Option<Entry> {
        let mut lines = text.strip_prefix(HEADER)?.lines();
        let mut field = |name: &str| lines.next()?.strip_prefix(name)?.strip_prefix(' ');
        let entry = Entry {
            key: Key {
                version: field("version")?.into(),
                processor: field("processor")?.into(),
                isa: field("isa")?.into(),
                threads: field("threads")?.parse().ok()?,
                kernel: u64::from_str_radix(field("kernel")?, 16).ok()?,
            },
            ops: field("ops")?.into(),
            candidate: field("candidate")?.parse().ok()?,
            speedup: field("speedup")?.parse().ok()?,
        };
        (entry.encode() == text).then_some(entry)
    }
}
