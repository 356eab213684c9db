//! Joining a job, and leaving it with the others.

use std::marker::PhantomData;

use einloom_graph::{EvalError, ranks};

use crate::rank::Rank;
use crate::{Transport, verdict};

/// This thread's place in a job. Dropping it tells the other ranks that this one has panicked.
pub struct Membership(PhantomData<*const ()>);

impl Membership {
    /// Makes this thread the rank that `transport` is for.
    ///
    /// # Panics
    /// If it is one already.
    pub fn new(transport: Box<dyn Transport>) -> Membership {
        assert!(ranks::current().is_none(), "this thread is a rank of a job already");
        ranks::replace(Some(Box::new(Rank::new(transport))));
        Membership(PhantomData)
    }

    /// Waits for the others to leave too, which they must do in the same way: done, or with this cause of failure.
    pub fn leave(self, failure: Option<&str>) -> Result<(), EvalError> {
        depart(failure)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // The panic has the better message.
        let _ = depart(Some("it panicked"));
    }
}

fn depart(failure: Option<&str>) -> Result<(), EvalError> {
    let claim = failure.map_or(verdict::FINISHED.into(), |cause| format!("{}{cause}", verdict::FAILED));
    ranks::replace(None).map_or(Ok(()), |mut member| member.agree(&claim.into()))
}
