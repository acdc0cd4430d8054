//! Calibration against a simulated device, whose figures it must recover.

use cmdsim_models::spec::Spec;
use cmdsim_models::{Demand, Direction, Kernel, QueueId, TimeOf};
use cmdsim_sim::units::{BANDWIDTH, TIME};
use cmdsim_sim::{Duration, Time};

use super::Calibration;
use crate::backends::Gpu;
use crate::backends::calls::{CallList, DriverCommand, Payload, StepIndex};
use crate::backends::session::Session;
use crate::context::{CallError, Context, KernelSpec, Operation, QueueOptions};
use crate::device::Device;
use crate::input::Error;
use crate::program::command::{CommandKind, GraphRole};
use crate::program::stage::Stage;
use crate::trace::Event;

struct Simulated(Device);

struct SimulatedRun<'p> {
    device: Device,
    list: &'p CallList<'p>,
    context: Context,
    events: Vec<Option<Event>>,
}

impl Gpu for Simulated {
    fn describe(&self) -> Result<Spec, Error> {
        let mut spec = Spec::default();
        spec.units.count = self.0.spec.units.count;
        Ok(spec)
    }

    fn has_cuda_features(&self) -> bool {
        true
    }

    fn open<'p>(&self, list: &'p CallList<'p>) -> Result<Box<dyn Session + 'p>, Error> {
        Ok(Box::new(SimulatedRun {
            device: self.0.clone(),
            list,
            context: Context::new(self.0.clone()),
            events: Vec::new(),
        }))
    }
}

fn done<T>(result: Result<T, CallError>) -> Result<T, Error> {
    Ok(result.unwrap())
}

impl SimulatedRun<'_> {
    fn enqueue_one(
        &mut self,
        step: StepIndex,
        command: &DriverCommand,
        graph: Option<GraphRole>,
    ) -> Result<(), Error> {
        let mut operation = match (command.work, command.kind.direction()) {
            (Payload::Kernel(Kernel { demand: Demand::Groups(grid), time, load }), _) => {
                let kernel = match grid.time_of {
                    TimeOf::Group => KernelSpec::groups(grid.groups, grid.group_size, time),
                    TimeOf::Kernel => KernelSpec::groups_in(grid.groups, grid.group_size, time),
                };
                Operation::kernel(
                    kernel.local_memory(grid.local_memory).load(load.compute(), load.memory()),
                )
            }
            (Payload::Function(time), _) => Operation::host_function(time),
            (Payload::Bytes(bytes), Some(Direction::Write)) => Operation::write(bytes),
            (Payload::Bytes(bytes), Some(Direction::Read)) => Operation::read(bytes),
            (Payload::Bytes(bytes), _) => Operation::copy(bytes),
            _ => Operation::marker(),
        };
        operation.graph = graph;
        let operation = if command.pageable { operation.pageable() } else { operation };
        let operation =
            operation.after(command.after.iter().filter_map(|earlier| self.events[earlier.0]));
        done(
            self.context
                .enqueue(command.queue, operation)
                .map(|event| self.events[step.0] = Some(event)),
        )
    }
}

impl Session for SimulatedRun<'_> {
    fn begin(&mut self) -> Result<(), Error> {
        (self.context, self.events) =
            (Context::new(self.device.clone()), vec![None; self.list.steps.len()]);
        self.list.scenario.program.queues.iter().try_for_each(|queue| {
            done(self.context.create_queue(QueueOptions::new(&queue.name)).map(drop))
        })
    }

    fn now(&self) -> Time {
        self.context.now()
    }

    fn pause_until(&mut self, time: Time) -> Result<(), Error> {
        done(self.context.work(time.since(self.now())))
    }

    fn enqueue(&mut self, step: StepIndex, command: &DriverCommand) -> Result<(), Error> {
        let Payload::Graph = command.work else { return self.enqueue_one(step, command, None) };
        let (mut seen, mut after) = (Vec::new(), Vec::new());
        for (node, own) in self.list.nodes(step) {
            let role = match seen.contains(&own.queue) || !own.after.is_empty() {
                _ if seen.is_empty() => GraphRole::First,
                false => GraphRole::Root,
                true => GraphRole::Inner,
            };
            self.enqueue_one(node, own, Some(role))?;
            seen.push(own.queue);
            after.push(node);
        }
        self.enqueue_one(step, &DriverCommand { after, ..command.clone() }, Some(GraphRole::Inner))
    }

    fn create_user_event(&mut self, step: StepIndex) -> Result<(), Error> {
        done(self.context.create_user_event("").map(|event| self.events[step.0] = Some(event)))
    }

    fn signal(&mut self, event: StepIndex) -> Result<(), Error> {
        done(self.context.signal(self.events[event.0].unwrap(), 0))
    }

    fn flush(&mut self, queue: QueueId) -> Result<(), Error> {
        done(self.context.flush(queue))
    }

    fn finish(&mut self, queue: QueueId) -> Result<(), Error> {
        done(self.context.finish(queue))
    }

    fn wait(&mut self, _: StepIndex) -> Result<(), Error> {
        unreachable!("no probe waits for an event")
    }

    fn is_done(&mut self, _: StepIndex) -> Result<bool, Error> {
        unreachable!("no probe polls")
    }

    fn add_callback(&mut self, _: StepIndex, _: Stage) -> Result<(), Error> {
        unreachable!("no probe has a callback")
    }

    /// Like CUDA, it tells only of kernels and host functions.
    fn end(&mut self) -> Result<Vec<Option<(Time, Time)>>, Error> {
        let trace =
            std::mem::replace(&mut self.context, Context::new(Device::default())).into_trace();
        let kernels = self.events.iter().map(|event| {
            trace.command_of((*event)?).filter(|command| {
                matches!(command.kind(), CommandKind::Kernel | CommandKind::HostFunction)
            })
        });
        Ok(kernels.map(|kernel| kernel?.run()).collect())
    }
}

#[test]
fn calibration_recovers_a_simulated_device() {
    let truth = str::parse::<Device>(
        r#"Device(channels: 4, backlog: 300,
            calls: (kernel: "5us", transfer: "3us", copy: "4us", marker: "500ns", dependency: "700ns", user_dependency: "2us", signal: "200ns", sync: "1us",
                graph: "2us", graph_root: "800ns", host_function: "3us"),
            latency: (kernel: "6us", transfer: "4us", gap: "2.5us", handover: "7us", signal: "9us", wake: "3us",
                graph: "4us", graph_gap: "700ns", host_function: "45us"),
            contention: (compute: 0.8, memory: 0.25),
            units: (count: 20, turnaround: "1us"),
            link: (write: "24GB/s", read: "13GB/s", duplex: 0.8, setup: "5us", arbitration: "sticky",
                staging: "2MiB", staged_write: "8GB/s", staged_read: "11GB/s"),
            copy: (bandwidth: "300GB/s", setup: "2us"))"#,
    )
    .unwrap();
    let calibration =
        Calibration::probe(&Simulated(truth.clone()), "simulated", 1, |_, _| {}).unwrap();
    let (found, text) = (calibration.device(), calibration.to_ron());
    for key in [
        "channels",
        "backlog",
        "link.arbitration",
        "link.engines",
        "link.staging",
        "units.staggered",
        "latency.kernel",
        "latency.gap",
        "latency.wake",
    ] {
        assert_eq!(found.get(key), truth.get(key), "{key} in {text}");
    }
    assert_eq!(found.spec.calls, truth.spec.calls);
    let number = |text: String| {
        TIME.parse(&text)
            .or(BANDWIDTH.parse(&text))
            .map_or_else(|_| text.parse().unwrap(), |number| number as f64)
    };
    // The overheads around a copy show only in sums, so each alone is less sure.
    let closely = [
        "link.write",
        "link.read",
        "link.duplex",
        "copy.bandwidth",
        "latency.signal",
        "units.turnaround",
        "latency.graph",
        "latency.graph_gap",
        "latency.host_function",
        "link.staged_write",
        "link.staged_read",
        "contention.compute",
        "contention.memory",
    ]
    .map(|key| (key, 0.02));
    for (key, tolerance) in closely.into_iter().chain(
        ["link.setup", "latency.handover", "latency.transfer", "copy.setup"].map(|key| (key, 0.15)),
    ) {
        let ratio = number(found.get(key).unwrap()) / number(truth.get(key).unwrap());
        assert!((ratio - 1.0).abs() <= tolerance, "{key} is off by {ratio} in {text}");
    }
    assert!(
        found.spec.latency.scan < Duration::from_ns(20) && calibration.held_out_error() < 0.005,
        "{text}"
    );
}
