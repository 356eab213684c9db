//! The job that this thread is a rank of, which is where collectives run.

use std::cell::RefCell;
use std::sync::Arc;

use einloom_core::{Array, ArrayType, DType, Storage};

use crate::{Binary, Collective, EvalError, Groups};

thread_local!(static MEMBER: RefCell<Option<Box<dyn Member>>> = const { RefCell::new(None) });

/// The number of a transfer that is under way.
pub type Ticket = u32;

/// One rank's part in a job. `einloom-collectives` has the protocol.
pub trait Member {
    /// This rank's number, and how many there are.
    fn place(&self) -> (usize, usize);

    /// Starts a collective that moves data, or an all-reduce of a whole job that [`can_reduce`] holds of. All ranks must
    /// make the same `claim`.
    fn start(&mut self, collective: &Collective, claim: &Arc<str>, x: &Array) -> Result<Ticket, EvalError>;

    /// Waits for the bytes of a transfer.
    fn finish(&mut self, ticket: Ticket) -> Result<Storage, EvalError>;

    /// Waits until all have made this claim.
    fn agree(&mut self, claim: &Arc<str>) -> Result<(), EvalError>;

    /// Helps along what is in flight.
    fn poll(&mut self);
}

/// Whether transports have this reduction. They lack 16-bit floats, and their maximum need not pass a NaN on.
pub fn can_reduce(fold: Binary, dtype: DType) -> bool {
    match dtype {
        DType::F32 | DType::F64 => fold == Binary::Add,
        DType::I32 | DType::I64 => matches!(fold, Binary::Add | Binary::Max | Binary::Min),
        _ => false,
    }
}

/// Sets this thread's part in a job, and gives the one that it had.
pub fn replace(member: Option<Box<dyn Member>>) -> Option<Box<dyn Member>> {
    MEMBER.replace(member)
}

/// This thread's rank, and how many there are, if it is in a job.
pub fn current() -> Option<(usize, usize)> {
    MEMBER.with_borrow(|member| member.as_ref().map(|member| member.place()))
}

/// Waits until all `ranks` have said the same of themselves, such as "has a seed of 1".
pub fn agree(ranks: usize, claim: &str) -> Result<(), EvalError> {
    if ranks == 1 { Ok(()) } else { with_member(ranks, |member| member.agree(&claim.into())) }
}

/// Helps along what is in flight, since a transport may move data only while it is called.
pub fn poll() {
    MEMBER.with_borrow_mut(|member| member.iter_mut().for_each(|member| member.poll()));
}

/// This rank's position in its group.
pub fn position(groups: &Groups) -> Result<usize, EvalError> {
    match groups.size() {
        1 => Ok(0),
        _ => with_member(groups.ranks(), |member| Ok(groups.place_of(member.place().0).1)),
    }
}

pub(crate) fn start(collective: &Collective, claim: &Arc<str>, x: &Array) -> Result<Ticket, EvalError> {
    with_member(collective.groups.ranks(), |member| member.start(collective, claim, x))
}

/// Waits for the result, of type `ty`, of what was started among so many ranks.
pub(crate) fn finish(ranks: usize, ticket: Ticket, ty: &ArrayType) -> Result<Array, EvalError> {
    with_member(ranks, |member| Ok(Array::from_storage(ty.clone(), member.finish(ticket)?)))
}

fn with_member<R>(ranks: usize, work: impl FnOnce(&mut dyn Member) -> Result<R, EvalError>) -> Result<R, EvalError> {
    MEMBER.with_borrow_mut(|member| {
        let but = match member {
            Some(member) if member.place().1 == ranks => return work(&mut **member),
            Some(member) => format!("the job has {}", member.place().1),
            None => "this thread is not a rank of a job".into(),
        };
        Err(EvalError::Ranks(format!("the program is for {ranks} ranks, but {but}")))
    })
}
