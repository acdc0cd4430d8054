//! The critical path as two lanes: what runs, and what it holds up meanwhile.

use cmdsim_sim::Time;

use super::device::role_of;
use super::{Bar, BarRole, Lane, LaneKind, Lanes, Subject};
use crate::analysis::path::{Part, Segment};
use crate::trace::Trace;

impl Lanes {
    pub fn add_path(&mut self, trace: &Trace, path: &[Segment<'_>]) {
        let [mut runs, mut holds] =
            ["runs", "holds up"].map(|name| Lane::new(LaneKind::Path, name));
        let span = |same: &[Segment<'_>]| (same[0].start, same[same.len() - 1].end);
        let is_same = |a: &Segment<'_>, b: &Segment<'_>| {
            (a.activity, a.command, a.label) == (b.activity, b.command, b.label)
                && a.activity != Part::CallOverhead
        };
        for same in path.chunk_by(is_same) {
            if self.shows(span(same)) {
                runs.bars.push(self.path_bar(trace, &same[0], span(same)));
            }
        }
        let is_wait = |segment: &Segment<'_>| segment.part != segment.activity;
        for same in path.chunk_by(|a, b| a.part == b.part && is_wait(a) && is_wait(b)) {
            if is_wait(&same[0]) && self.shows(span(same)) {
                // The legend says that it is a wait, so the bar says only for what.
                let tags = self.labelled(Some(&awaited(same[0].part)));
                holds.bars.push(Bar::new(span(same), BarRole::ResourceWait, Subject::None, tags));
            }
        }
        let others = std::mem::take(&mut self.lanes);
        self.add([runs, holds].into_iter().chain(others));
    }

    fn path_bar(&mut self, trace: &Trace, segment: &Segment<'_>, span: (Time, Time)) -> Bar {
        let command =
            segment.command.filter(|_| segment.activity != Part::Latency).map(|id| trace.at(id));
        let role = match segment.activity {
            Part::HostWork => BarRole::HostWork,
            Part::CallOverhead => BarRole::Call,
            Part::Latency => BarRole::Latency,
            Part::Kernels | Part::Transfers | Part::Communication => {
                command.map_or(BarRole::Kernel, role_of)
            }
            Part::MissingPeer => BarRole::PeerWait,
            Part::Spinning => BarRole::Spinning,
            Part::Switching => BarRole::Switch,
            Part::ClockWait => BarRole::ClockWait,
            Part::LeadIn => BarRole::LeadIn,
            _ => BarRole::ResourceWait,
        };
        match command {
            Some(command) => {
                Bar::new(span, role, Subject::Event(command.event()), self.tags_of(trace, command))
            }
            None => Bar::new(span, role, Subject::None, self.labelled(Some(segment.label))),
        }
    }
}

fn awaited(part: Part) -> String {
    let noun = match part {
        Part::FlushWait => "flush",
        Part::ChannelWait => "channel",
        Part::EngineWait => "engine",
        Part::UnitWait => "units",
        Part::ClockWait => "clock",
        Part::SliceWait => "slice",
        Part::MissingPeer => "peers",
        other => return other.to_string(),
    };
    noun.to_owned()
}
