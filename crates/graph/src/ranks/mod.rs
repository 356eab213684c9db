//! The job that this thread is a rank of, which is where collectives run.

mod member;
mod route;
mod threads;
mod transport;
mod verdict;

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

use einloom_core::{Array, ArrayType};

use self::member::{Member, Ticket};
pub use self::threads::InProcess;
pub(crate) use self::transport::can_reduce;
pub use self::transport::{Messages, Transfer, Transport};
use crate::{Collective, EvalError, Groups};

thread_local!(static MEMBER: RefCell<Option<Member>> = const { RefCell::new(None) });

/// This thread's place in a job. Dropping it tells the other ranks that this one has panicked.
pub struct Membership(PhantomData<*const ()>);

impl Membership {
    /// Makes this thread the rank that `transport` is for.
    ///
    /// # Panics
    /// If it is one already.
    pub fn new(transport: Box<dyn Transport>) -> Membership {
        assert!(current().is_none(), "this thread is a rank of a job already");
        MEMBER.set(Some(Member::new(transport)));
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
    MEMBER.take().map_or(Ok(()), |mut member| member.agree(&claim.into()))
}

/// This thread's rank, and how many there are, if it is in a job.
pub fn current() -> Option<(usize, usize)> {
    MEMBER.with_borrow(|member| member.as_ref().map(|member| (member.transport.rank(), member.transport.ranks())))
}

/// Waits until all `ranks` have said the same of themselves, such as "has a seed of 1".
pub fn agree(ranks: usize, claim: &str) -> Result<(), EvalError> {
    if ranks == 1 { Ok(()) } else { with_member(ranks, |member| member.agree(&claim.into())) }
}

/// Helps along what is in flight, since a transport may move data only while it is called.
pub fn poll() {
    MEMBER.with_borrow_mut(|member| member.iter_mut().for_each(Member::poll));
}

/// This rank's position in its group.
pub fn position(groups: &Groups) -> Result<usize, EvalError> {
    match groups.size() {
        1 => Ok(0),
        _ => with_member(groups.ranks(), |member| Ok(groups.place_of(member.transport.rank()).1)),
    }
}

/// Starts a collective that moves data, or an all-reduce of a whole job that [`can_reduce`] holds of.
pub(crate) fn start(collective: &Collective, claim: &Arc<str>, x: &Array) -> Result<Ticket, EvalError> {
    with_member(collective.groups.ranks(), |member| member.start(collective, claim, x))
}

/// Waits for the result, of type `ty`, of what was started among so many ranks.
pub(crate) fn finish(ranks: usize, ticket: Ticket, ty: &ArrayType) -> Result<Array, EvalError> {
    with_member(ranks, |member| Ok(Array::from_storage(ty.clone(), member.finish(ticket)?)))
}

fn with_member<R>(ranks: usize, work: impl FnOnce(&mut Member) -> Result<R, EvalError>) -> Result<R, EvalError> {
    MEMBER.with_borrow_mut(|member| {
        let but = match member {
            Some(member) if member.transport.ranks() == ranks => return work(member),
            Some(member) => format!("the job has {}", member.transport.ranks()),
            None => "this thread is not a rank of a job".into(),
        };
        Err(EvalError::Ranks(format!("the program is for {ranks} ranks, but {but}")))
    })
}
