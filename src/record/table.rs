//! The measured times, as a table that `compare` reads.

use cmdsim_sim::Time;

use super::calls::{CallLog, LoggedAction};
use super::listing::StepListing;
use super::steps::{RecordedEvent, queue_name};
use super::timing::RunTimes;
use crate::input::escape_formula;
use crate::report::Ns;
use crate::trace::Status;

const COLUMNS: [&str; 14] = [
    "name",
    "kind",
    "call_ns",
    "return_ns",
    "started_ns",
    "finished_ns",
    "flushed_ns",
    "status",
    "label",
    "queue",
    "device_queued_ns",
    "device_submitted_ns",
    "device_started_ns",
    "device_ended_ns",
];

/// A row for each command, and for each call that waited or was its thread's last.
pub(super) fn measured(
    log: &CallLog,
    times: &RunTimes<'_>,
    listing: &StepListing<'_>,
) -> csv::Result<String> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(COLUMNS)?;
    let last = log.all().max_by_key(|(_, call)| call.end).map(|(id, _)| id);
    for (id, call) in log.all() {
        let host = [Some(Ns::from(call.begin)), call.end.map(Ns::from)];
        let kind = match &call.action {
            LoggedAction::Enqueue(command) => {
                let (own, name, title) =
                    (times.of(id), listing.name(RecordedEvent::MadeBy(id)), command.title());
                let known = |time: Time| Some(Ns::from(time)).filter(|_| time != Time::MAX);
                let measured = own.stamps.filter(|_| !command.kind().is_marker());
                let (started, ended) =
                    measured.map_or((own.started, own.ended), |own| (own.started, own.ended));
                let stages =
                    [started, ended, own.stamps.map_or(Time::MAX, |own| own.submitted)].map(known);
                let status = if command.has_event() || ended == Time::MAX {
                    command.status()
                } else {
                    Status::Finished
                };
                let device = command.stamps.map_or([None; 4], |own| {
                    [own.queued, own.submitted, own.started, own.ended].map(Some)
                });
                let (kind, queue) = (command.kind().to_string(), queue_name(command.queue));
                csv.serialize((
                    escape_formula(&name),
                    kind,
                    host,
                    stages,
                    <&str>::from(status),
                    escape_formula(&title),
                    queue,
                    device,
                ))?;
                continue;
            }
            LoggedAction::Finish(_) => "Finish",
            LoggedAction::Wait(_) => "Wait",
            LoggedAction::Poll(..) => "Poll",
            LoggedAction::Flush(_) | LoggedAction::Release(_) if Some(id) == last => "Flush",
            _ if Some(id) == last => "Work",
            _ => continue,
        };
        csv.serialize(("", kind, host, [""; COLUMNS.len() - 4]))?;
    }
    let bytes = csv.into_inner().map_err(|error| error.into_error())?;
    Ok(String::from_utf8(bytes).expect("its cells are text"))
}
