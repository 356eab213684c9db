//! Puts into words why a job cannot go on.

/// The claim of a rank whose work is done.
pub(crate) const FINISHED: &str = "has finished";
/// What the claim of a rank that gives up starts with.
pub(crate) const FAILED: &str = "failed: ";
/// The most claims that a message lists.
const LISTED: usize = 4;

/// The cause, from each rank's claim. They are not all the same.
pub(crate) fn of(claims: &[String]) -> String {
    if let Some((rank, claim)) = claims.iter().enumerate().find(|(_, claim)| claim.starts_with(FAILED)) {
        return format!("rank {rank} {claim}");
    }
    let mut camps: Vec<(usize, &String, usize)> = Vec::new();
    for (rank, claim) in claims.iter().enumerate() {
        match camps.iter().position(|camp| camp.1 == claim) {
            Some(camp) => camps[camp].2 += 1,
            None if camps.len() < LISTED => camps.push((rank, claim, 0)),
            None => {}
        }
    }
    let line = |(rank, claim, others)| match others {
        0 => format!("\n  rank {rank} {claim}"),
        _ => format!("\n  rank {rank}, like {others} more, {claim}"),
    };
    format!("the ranks disagree:{}", String::from_iter(camps.into_iter().map(line)))
}
