//! A graph, captured from streams and made ready before any run is timed.

use std::collections::BTreeMap;
use std::ptr::null_mut;

use super::driver::{self, CudaHandle};
use crate::backends::calls::{DriverCommand, StepIndex};
use crate::input::Error;

pub(super) struct Graph(CudaHandle);

/// What a capture needs only while it lasts.
#[derive(Default)]
struct Scratch {
    streams: Vec<CudaHandle>,
    events: Vec<CudaHandle>,
}

impl Scratch {
    fn stream(&mut self) -> Result<CudaHandle, Error> {
        made!(null_mut(), cuStreamCreateWithPriority(driver::STREAM_NON_BLOCKING, 0))
            .inspect(|&new| self.streams.push(new))
    }

    fn record(&mut self, stream: CudaHandle) -> Result<CudaHandle, Error> {
        let event = made!(null_mut(), cuEventCreate(driver::EVENT_DISABLE_TIMING))?;
        self.events.push(event);
        cuda!(cuEventRecord(event, stream)).map(|()| event)
    }

    /// Each queue of the graph's commands gets a stream, which is forked from `origin` and joins it again.
    fn capture<'c>(
        &mut self,
        origin: CudaHandle,
        nodes: impl Iterator<Item = (StepIndex, &'c DriverCommand)>,
        issue: impl Fn(StepIndex, &DriverCommand, CudaHandle) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (start, mut streams, mut events) =
            (self.record(origin)?, BTreeMap::new(), BTreeMap::new());
        for (step, command) in nodes {
            let stream = streams.get(&command.queue).copied().map_or_else(|| self.stream(), Ok)?;
            let is_new = streams.insert(command.queue, stream).is_none();
            for event in
                command.after.iter().map(|parent| events[parent]).chain(is_new.then_some(start))
            {
                cuda!(cuStreamWaitEvent(stream, event, 0))?;
            }
            issue(step, command, stream)?;
            events.insert(step, self.record(stream)?);
        }
        streams.into_values().try_for_each(|stream| {
            let end = self.record(stream)?;
            cuda!(cuStreamWaitEvent(origin, end, 0))
        })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.events.iter().for_each(|&event| _ = cuda!(cuEventDestroy_v2(event)));
        self.streams.iter().for_each(|&stream| _ = cuda!(cuStreamDestroy_v2(stream)));
    }
}

impl Graph {
    /// `issue` puts a command's work in a stream.
    pub fn capture<'c>(
        nodes: impl Iterator<Item = (StepIndex, &'c DriverCommand)>,
        issue: impl Fn(StepIndex, &DriverCommand, CudaHandle) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let (mut scratch, mut template) = (Scratch::default(), null_mut());
        let origin = scratch.stream()?;
        cuda!(cuStreamBeginCapture_v2(origin, driver::CAPTURE_MODE_RELAXED))?;
        let captured = scratch.capture(origin, nodes, issue);
        captured.and(cuda!(cuStreamEndCapture(origin, &raw mut template)))?;
        let graph = made!(null_mut(), cuGraphInstantiateWithFlags(template, 0)).map(Self);
        cuda!(cuGraphDestroy(template))?;
        graph.and_then(|graph| cuda!(cuGraphUpload(graph.0, origin)).map(|()| graph))
    }

    pub fn launch(&self, stream: CudaHandle) -> Result<(), Error> {
        cuda!(cuGraphLaunch(self.0, stream))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        _ = cuda!(cuGraphExecDestroy(self.0));
    }
}
