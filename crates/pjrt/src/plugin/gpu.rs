//! A GPU as the client's device, and the thread that tells the host when its work has ended.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use einloom::{Device, devices};

use super::error::{Code, Error, Result};
use super::event::{Event, Unfinished};

pub struct Gpu {
    pub device: Device,
    pub description: devices::Description,
    queued: Sender<Unfinished>,
}

impl Gpu {
    pub fn open(device: Device) -> Result<Gpu> {
        let (description, (queued, awaited)) = (devices::list(device)?.swap_remove(0), mpsc::channel());
        let watcher = thread::Builder::new().name("einloom-gpu".into()).spawn(move || watch(device, &awaited));
        watcher.map_err(|cause| Code::ResourceExhausted.saying(format_args!("cannot start a thread: {cause}")))?;
        Ok(Gpu { device, description, queued })
    }

    /// An event that is done once the device has run all that it has been given so far.
    pub fn caught_up(&self) -> Event {
        let (event, unfinished) = Event::later();
        self.queued.send(unfinished).expect("the watcher lasts as long as its sender");
        event
    }
}

/// One wait serves all the events that have gathered during the last, so a call costs the device nothing.
fn watch(device: Device, awaited: &Receiver<Unfinished>) {
    for first in awaited {
        let gathered = Vec::from_iter([first].into_iter().chain(awaited.try_iter()));
        let failure = devices::finish(device).err().map(Error::from);
        gathered.into_iter().for_each(|unfinished| unfinished.end(failure.clone()));
    }
}
