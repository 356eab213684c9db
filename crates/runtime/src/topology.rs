//! The host's caches.

use std::sync::LazyLock;

use einloom_schedule::Machine;

/// The host, as a program that runs on so many threads finds it. Where it does not tell its caches, they are taken to be modest.
pub fn host(threads: usize) -> Machine {
    static ONE_CORE: LazyLock<Machine> = LazyLock::new(|| with_caches(data_caches()));
    Machine { cores: threads, ..*ONE_CORE }
}

/// The machine that has caches of these levels and sizes.
fn with_caches(caches: impl Iterator<Item = (u8, usize)>) -> Machine {
    caches.fold(Machine::MODEST, |machine, (level, bytes)| match level {
        // A virtual machine may leave a level's fields empty.
        _ if bytes < Machine::MODEST.l1_bytes / 2 => machine,
        1 => Machine { l1_bytes: bytes, ..machine },
        2 => Machine { l2_bytes: bytes, ..machine },
        3 => Machine { l3_bytes: bytes, ..machine },
        _ => machine,
    })
}

#[cfg(target_arch = "x86_64")]
fn data_caches() -> impl Iterator<Item = (u8, usize)> {
    use raw_cpuid::{CacheType, CpuId};
    let caches = CpuId::new().get_cache_parameters().into_iter().flatten();
    caches.filter(|cache| cache.cache_type() != CacheType::Instruction).map(|cache| {
        let lines = cache.sets() * cache.associativity() * cache.physical_line_partitions();
        (cache.level(), lines * cache.coherency_line_size())
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn data_caches() -> impl Iterator<Item = (u8, usize)> {
    std::iter::empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_that_is_not_told_or_is_empty_stays_modest() {
        let machine = with_caches([(1, 1), (2, 2 << 20), (4, 1 << 30)].into_iter());
        assert_eq!(machine, Machine { l2_bytes: 2 << 20, ..Machine::MODEST });
    }
}
