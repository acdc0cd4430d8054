//! What measuring needs of a driver.

use cmdsim_models::QueueId;
use cmdsim_sim::Time;

use super::calls::{DriverCommand, StepIndex};
use crate::input::Error;
use crate::program::stage::Stage;

/// A driver, real or not, with a list's queues and buffers set up. Times are on the host's clock.
pub(crate) trait Session {
    /// Readies it for a run, and starts the clock.
    fn begin(&mut self) -> Result<(), Error>;
    fn now(&self) -> Time;
    fn pause_until(&mut self, time: Time) -> Result<(), Error> {
        while self.now() < time {
            std::hint::spin_loop();
        }
        Ok(())
    }
    fn enqueue(&mut self, step: StepIndex, command: &DriverCommand) -> Result<(), Error>;
    fn create_user_event(&mut self, step: StepIndex) -> Result<(), Error>;
    fn signal(&mut self, event: StepIndex) -> Result<(), Error>;
    fn flush(&mut self, queue: QueueId) -> Result<(), Error>;
    fn finish(&mut self, queue: QueueId) -> Result<(), Error>;
    fn wait(&mut self, event: StepIndex) -> Result<(), Error>;
    fn is_done(&mut self, event: StepIndex) -> Result<bool, Error>;
    fn add_callback(&mut self, event: StepIndex, stage: Stage) -> Result<(), Error>;
    /// Where it could not do quite what the list asks.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
    /// After a run: for each step, the start and end of its command, where the device tells.
    fn end(&mut self) -> Result<Vec<Option<(Time, Time)>>, Error>;
}
