use cmdsim_sim::{Calendar, Chooser, Duration, Moment, Ticket, Time};

use super::*;
use crate::job::AlarmReason;
use crate::progress::Progress;
use crate::{Demand, Kernel, Load, Placed, QueueId, Slowdown, Urgency, Wave, WaveId};

struct Bench {
    calendar: Calendar<Alarm>,
    chooser: Chooser,
    ends_us: Vec<(u32, u64)>,
}

impl Bench {
    fn new() -> Self {
        Self { calendar: Calendar::default(), chooser: Chooser::new(0), ends_us: Vec::new() }
    }
}

impl Sink for Bench {
    fn now(&self) -> Moment {
        self.calendar.now()
    }
    fn schedule(&mut self, at: Moment, alarm: Alarm) -> Ticket {
        self.calendar.schedule(at, alarm)
    }
    fn cancel(&mut self, ticket: Ticket) {
        self.calendar.cancel(ticket);
    }
    fn quiet_until(&self, _: &[Ticket]) -> Time {
        self.now().pinned()
    }
    fn chooser(&mut self) -> &mut Chooser {
        &mut self.chooser
    }
    fn started(&mut self, _: CommandId, _: Option<CommandId>) {}
    fn urgency(&self, _: CommandId) -> Urgency {
        Urgency::default()
    }
    fn wave_started(&mut self, _: Wave) -> WaveId {
        WaveId(0)
    }
    fn wave_prolonged(&mut self, _: WaveId, _: Time) {}
    fn wave_discarded(&mut self, _: WaveId) {}
    fn placed(&mut self, _: Placed) {}
    fn occupied(&mut self, _: CommandId, _: f64) {}
    fn ran(&mut self, _: crate::RunSpan) {}
    fn switched(&mut self, _: crate::Switch) {}
    fn spun(&mut self, _: CommandId, _: Time) {}
    fn declined(&mut self) {}
    fn slowed(&mut self, _: CommandId, _: Slowdown) {}
}

#[test]
fn contexts_on_one_gpu_share_its_engines_and_another_gpu_has_its_own() {
    let (spec, mut topology, mut bench) = (Spec::default(), Topology::default(), Bench::new());
    let [first, second, .., late, last] = [(); 40].map(|()| topology.add_gpu(&spec));
    let contexts = [first, first, second, last, late].map(|gpu| topology.add_context(gpu));
    let mut gpus = Gpus::new(&spec, &topology, &[], None, false);
    for (id, context) in (0..).zip(contexts) {
        let job = Job {
            id: CommandId(id),
            queue: QueueId(id),
            engine: topology.routes(context).compute,
            priority: 0,
            work: Work::Kernel(Kernel {
                time: Duration::from_us(3),
                demand: Demand::Share(Share::ALL),
                load: Load::NONE,
            }),
            hang: None,
        };
        gpus.accept(&job, &mut bench);
    }
    gpus.dispatch::<false>(&mut bench);
    while let Some(time) = bench.calendar.next_time() {
        bench.calendar.advance_to(time);
        while let Some(alarm) = bench.calendar.pop_due() {
            let ended = gpus.ring(alarm, &mut bench).unwrap();
            bench.ends_us.push((ended.0, time.elapsed().as_ns() / 1_000));
        }
        gpus.dispatch::<false>(&mut bench);
    }
    assert_eq!(bench.ends_us, [(0, 3), (2, 3), (4, 3), (3, 3), (1, 6)]);
}

#[test]
fn work_keeps_its_remainder_through_changes_of_rate_and_a_suspension() {
    let (mut bench, at) = (Bench::new(), |us| Time::from(Duration::from_us(us)));
    let engine = Topology::new(&Spec::default(), 1, 1).engines().next().unwrap().0;
    let alarm = Alarm { engine, reason: AlarmReason::JobEnd, slot: 0 };
    let mut progress = Progress::start(Some(Duration::from_us(10)), alarm, &mut bench);
    // 2 are done at the full rate and 1 at a quarter, which leaves 7.
    for (now, rate, end) in [(2, 250_000, Some(34)), (6, 0, None), (50, 1_000_000, Some(57))] {
        bench.calendar.advance_to(at(now));
        progress.set_rate(Share(rate), &mut bench);
        assert_eq!(bench.calendar.next_time(), end.map(at));
    }
}
