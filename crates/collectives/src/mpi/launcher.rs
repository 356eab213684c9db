//! Whether the launcher bound this rank to its cores of its own accord.

use std::env;

/// The parameters in which Open MPI 4 tells each rank how its user placed it.
const PLACED_IN_4: [&str; 6] = [
    "hwloc_base_binding_policy",
    "hwloc_base_cpu_list",
    "hwloc_base_cpu_set",
    "orte_rankfile",
    "rmaps_base_cpus_per_rank",
    "rmaps_base_mapping_policy",
];
/// The options and parameters that place ranks in Open MPI 5. It tells no rank of them, so only the launcher's own
/// command line and environment show them.
const PLACED_IN_5: [&str; 11] = [
    "bind-to",
    "cpu-list",
    "cpu-set",
    "cpus-per-proc",
    "cpus-per-rank",
    "map-by",
    "rankfile",
    "rf",
    "hwloc_default_binding_policy",
    "hwloc_default_cpu_list",
    "rmaps_default_mapping_policy",
];

/// Unless told otherwise, Open MPI binds each rank of a small job to one core, as suits a program without threads.
pub fn is_bound_unasked() -> bool {
    is_unasked(|variable| env::var_os(variable).is_some(), &launcher_words())
}

fn is_unasked(is_set: impl Fn(&str) -> bool, launcher_words: &str) -> bool {
    if is_set("PRTE_LAUNCHED") {
        let mut names = launcher_words.split('\0').filter_map(|word| word.split('=').next());
        return !names.any(|name| PLACED_IN_5.contains(&name.trim_start_matches('-').trim_start_matches("PRTE_MCA_")));
    }
    let has = |parameter: &str| is_set(&format!("OMPI_MCA_{parameter}"));
    has("orte_bound_at_launch") && !PLACED_IN_4.into_iter().any(has)
}

/// The launcher's arguments and variables, each ended by a zero.
#[cfg(target_os = "linux")]
fn launcher_words() -> String {
    let read = |file| std::fs::read(format!("/proc/{}/{file}", std::os::unix::process::parent_id()));
    String::from_utf8_lossy(&["cmdline", "environ"].map(|file| read(file).unwrap_or_default()).concat()).into_owned()
}

#[cfg(not(target_os = "linux"))]
fn launcher_words() -> String {
    String::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_version_binds_unasked_unless_ranks_are_placed() {
        let unasked = |set: &[&str], words: &str| is_unasked(|it| set.contains(&it), &words.replace(' ', "\0"));
        assert!(unasked(&["OMPI_MCA_orte_bound_at_launch"], "mpirun -np 2 einloom"));
        assert!(unasked(&["PRTE_LAUNCHED"], "prterun -np 2 einloom HOME=/root"));
        assert!(!unasked(&[], "srun einloom"));
        assert!(!unasked(&["OMPI_MCA_orte_bound_at_launch", "OMPI_MCA_hwloc_base_binding_policy"], "mpirun"));
        assert!(!unasked(&["PRTE_LAUNCHED"], "prterun --bind-to core -np 2 einloom"));
        assert!(!unasked(&["PRTE_LAUNCHED"], "prterun --map-by=slot:PE=4 einloom"));
        assert!(!unasked(&["PRTE_LAUNCHED"], "prterun einloom PRTE_MCA_hwloc_default_binding_policy=core"));
    }
}
