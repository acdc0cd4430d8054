//! Threads that feed one stream take turns: one that was silent while another made calls waited for it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::call_graph::{ApiCall, CallGraph, CallIndex};
use super::notes::Note;
use super::recording::{HostThread, Nanos, Recording, StreamId};

/// A thread with more partners than this finds the latest sooner by going back through all threads.
const FEW_PARTNERS: usize = 64;

/// The end of a thread's latest call, and that call.
type LatestCall = (Nanos, CallIndex);

pub(super) fn infer(program: &mut CallGraph, recording: &mut Recording) {
    let mut users = BTreeMap::<StreamId, BTreeSet<HostThread>>::new();
    for call in program.calls.iter().filter(|call| call.span.thread != HostThread::UNRECORDED) {
        for &command in &call.commands {
            users.entry(program[command].stream).or_default().insert(call.span.thread);
        }
    }
    // The threads that share a stream, once however many they share.
    let teams: BTreeSet<_> = users.into_values().filter(|threads| threads.len() > 1).collect();
    let teams = Vec::from_iter(teams);
    let mut memberships = HashMap::<HostThread, (BTreeSet<usize>, usize)>::default();
    for (position, team) in teams.iter().enumerate() {
        for &thread in team {
            let (own, partners) = memberships.entry(thread).or_default();
            own.insert(position);
            *partners += team.len() - 1;
        }
    }

    let (mut latest, mut by_end) =
        (HashMap::<HostThread, LatestCall>::default(), BTreeMap::<LatestCall, HostThread>::new());
    for (index, call) in
        (0..).map(CallIndex).zip(&mut program.calls).filter(|(_, call)| call.is_step())
    {
        let (thread, start) = (call.span.thread, call.span.start);
        let Some((own_teams, partners)) = memberships.get(&thread) else { continue };
        let own = latest.remove(&thread).inspect(|turn| _ = by_end.remove(turn));
        let is_later = |turn: &LatestCall| Some(*turn) > own;
        let theirs = if *partners <= FEW_PARTNERS {
            let turns = own_teams
                .iter()
                .flat_map(|&team| &teams[team])
                .filter_map(|other| latest.get(other).copied());
            turns.filter(|&(end, _)| end <= start).max().filter(is_later)
        } else {
            let mut earlier = by_end
                .range(..(start + 1, CallIndex(0)))
                .rev()
                .take_while(|(turn, _)| is_later(turn));
            earlier
                .find(|(_, other)| !memberships[other].0.is_disjoint(own_teams))
                .map(|(&turn, _)| turn)
        };
        call.follows = theirs.map(|(_, other)| other);
        recording.notes.add(Note::Handover, usize::from(call.follows.is_some()));
        latest.insert(thread, (call.span.end, index));
        by_end.insert((call.span.end, index), thread);
    }
    anchor_unrecorded_launches(program);
}

/// A launch that the profiler missed keeps its distance from the last recorded call that returned before it.
fn anchor_unrecorded_launches(program: &mut CallGraph) {
    let is_recorded = |call: &ApiCall| call.span.thread != HostThread::UNRECORDED;
    if program.calls.iter().all(is_recorded) {
        return;
    }
    let steps = (0..)
        .map(CallIndex)
        .zip(&program.calls)
        .filter(|(_, call)| call.is_step() && is_recorded(call));
    let ends: BTreeSet<LatestCall> = steps.map(|(index, call)| (call.span.end, index)).collect();
    for call in program.calls.iter_mut().filter(|call| !is_recorded(call)) {
        call.follows =
            ends.range(..(call.span.start, CallIndex(0))).next_back().map(|&(_, earlier)| earlier);
    }
}
