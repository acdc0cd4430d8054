//! A list's queues, events and buffers on an OpenCL device.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use cmdsim_models::spec::{Flush, Units};
use cmdsim_models::{Demand, Direction, Grid, QueueId, TimeOf};
use cmdsim_sim::{Duration, Time};
use opencl3::command_queue::{
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE, CommandQueue,
};
use opencl3::context::Context;
use opencl3::error_codes::ClError;
use opencl3::event::{self, Event};
use opencl3::kernel::Kernel;
use opencl3::memory::{
    Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem,
};
use opencl3::program::Program;
use opencl3::types::cl_event;

use super::spin::groups_at_once;
use super::{OpenCl, refused};
use crate::backends::calls::{
    CallList, DriverCall, DriverCommand, ListedCall, Payload, StepIndex, grid,
};
use crate::backends::session::Session;
use crate::backends::{failure, since};
use crate::input::Error;
use crate::program::command::CommandKind;
use crate::program::stage::Stage;
use crate::trace::Status;

pub(super) struct Queues<'p> {
    list: &'p CallList<'p>,
    events: Vec<Option<Event>>,
    queues: Vec<CommandQueue>,
    kernel: Kernel,
    buffers: [Buffer<u8>; 2],
    pinned: [Buffer<u8>; 2],
    mapped: [*mut c_void; 2],
    context: Context,
    units: Units,
    /// How many full groups run at once.
    groups_that_fill: u32,
    is_eager: bool,
    steps_per_ns: f64,
    /// When each command's enqueue began.
    calls: Vec<(StepIndex, Time)>,
    /// How often each callback has run.
    callbacks: Vec<Arc<AtomicUsize>>,
    start: Instant,
}

extern "C" fn count_call(_: cl_event, _: i32, counter: *mut c_void) {
    // SAFETY: `add_callback` leaks a reference to the counter for the driver to use.
    unsafe { &*counter.cast::<AtomicUsize>() }.fetch_add(1, Ordering::SeqCst);
}

impl<'p> Queues<'p> {
    pub fn new(list: &'p CallList<'p>, device: OpenCl, units: Units) -> Result<Self, Error> {
        let program = &list.scenario.program;
        let context = Context::from_device(&device.0).map_err(refused)?;
        let options = if device.is_nvidia() { "-DHAS_GLOBAL_TIMER" } else { "" };
        let built =
            Program::create_and_build_from_source(&context, include_str!("spin.cl"), options);
        let built =
            built.map_err(|log| failure(format!("the OpenCL kernel did not build: {log}")))?;
        let queues = program.queues.iter().map(|queue| {
            let order = if queue.out_of_order { CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE } else { 0 };
            #[allow(deprecated, reason = "it works on every version of OpenCL")]
            CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE | order)
                .map_err(refused)
        });
        // SAFETY: no host pointer is given.
        let buffer = |flags| {
            unsafe { Buffer::create(&context, flags, list.buffer_size(), null_mut()) }
                .map_err(refused)
        };
        let pinned = CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR;
        let mut session = Self {
            list,
            queues: queues.collect::<Result<_, _>>()?,
            kernel: Kernel::create(&built, "spin").map_err(refused)?,
            buffers: [buffer(CL_MEM_READ_WRITE)?, buffer(CL_MEM_READ_WRITE)?],
            pinned: [buffer(pinned)?, buffer(pinned)?],
            mapped: [null_mut(); 2],
            context,
            units,
            groups_that_fill: units.count,
            is_eager: program.flush.unwrap_or(list.scenario.device().spec.flush) == Flush::Eager,
            steps_per_ns: 1.0,
            events: Vec::new(),
            calls: Vec::new(),
            callbacks: Vec::new(),
            start: Instant::now(),
        };
        session.map_pinned()?;
        if !device.is_nvidia() {
            session.time_the_spin()?;
        }
        Ok(session)
    }

    fn map_pinned(&mut self) -> Result<(), Error> {
        for (buffer, pointer) in self.pinned.iter().zip(&mut self.mapped) {
            // SAFETY: the whole buffer is mapped, and it stays so until the session is dropped.
            unsafe {
                self.queues[0].enqueue_map_buffer(
                    buffer,
                    1,
                    CL_MAP_READ | CL_MAP_WRITE,
                    0,
                    self.list.buffer_size(),
                    pointer,
                    &[],
                )
            }
            .map_err(refused)?;
        }
        Ok(())
    }

    /// Where there is no clock to spin on, the kernel's own speed and room have to be measured.
    fn time_the_spin(&mut self) -> Result<(), Error> {
        const STEPS: u64 = 500_000;
        let time = |groups, group_size| {
            let tries = (0..5).map(|_| {
                let grid = Grid {
                    groups,
                    group_size,
                    local_memory: 0,
                    registers: 0,
                    time_of: TimeOf::Group,
                };
                let event = self.launch(QueueId(0), grid, STEPS, &[])?;
                event.wait()?;
                Ok(event.profiling_command_end()?.saturating_sub(event.profiling_command_start()?))
            });
            let times = tries.collect::<Result<Vec<u64>, ClError>>().map_err(refused)?;
            let fastest = times.into_iter().filter(|&ns| ns > 0).min().map(Duration::from_ns);
            fastest.ok_or_else(|| {
                failure(
                    "the driver says that a kernel takes no time, so nothing can be timed"
                        .to_owned(),
                )
            })
        };
        let steps_per_ns = STEPS as f64 / time(1, 1)?.as_ns_f64();
        let has_share = |(_, command): (_, &DriverCommand)| matches!(command.work, Payload::Kernel(kernel) if matches!(kernel.demand, Demand::Share(_)));
        if self.list.commands().any(has_share) {
            self.groups_that_fill =
                groups_at_once(self.units.count, |groups| time(groups, self.full_group()))?;
        }
        self.steps_per_ns = steps_per_ns;
        Ok(())
    }

    fn full_group(&self) -> u32 {
        self.units.threads.min(1024)
    }

    fn launch(
        &self,
        queue: QueueId,
        grid: Grid,
        length: u64,
        after: &[cl_event],
    ) -> Result<Event, ClError> {
        let (local, global) =
            (grid.group_size as usize, grid.groups as usize * grid.group_size as usize);
        // SAFETY: the arguments match the kernel's three, and the sizes are read during the call.
        unsafe {
            self.kernel.set_arg(0, &length)?;
            self.kernel.set_arg_local_buffer(1, grid.local_memory.max(1) as usize)?;
            self.kernel.set_arg(2, &self.buffers[0].get())?;
            self.queues[queue.index()].enqueue_nd_range_kernel(
                self.kernel.get(),
                1,
                std::ptr::null(),
                &raw const global,
                &raw const local,
                after,
            )
        }
    }

    fn transfer(
        &mut self,
        command: &DriverCommand,
        bytes: usize,
        after: &[cl_event],
    ) -> Result<Event, ClError> {
        let (queue, [first, second], blocking) = (
            &self.queues[command.queue.index()],
            &mut self.buffers,
            (command.blocking || command.pageable).into(),
        );
        // SAFETY: every buffer is as large as the list's largest transfer, and outlives the queues' work.
        unsafe {
            let host =
                |side: usize| std::slice::from_raw_parts_mut(self.mapped[side].cast::<u8>(), bytes);
            match command.kind.direction() {
                Some(Direction::Write) => {
                    queue.enqueue_write_buffer(first, blocking, 0, host(0), after)
                }
                Some(Direction::Read) => {
                    queue.enqueue_read_buffer(second, blocking, 0, host(1), after)
                }
                _ if command.kind == CommandKind::Fill => {
                    queue.enqueue_fill_buffer(first, &[0u8], 0, bytes, after)
                }
                _ => queue.enqueue_copy_buffer(first, second, 0, 0, bytes, after),
            }
        }
    }

    fn event(&self, step: StepIndex) -> &Event {
        self.events[step.0].as_ref().expect("a list names only earlier events")
    }

    /// Callbacks run on the driver's own threads, perhaps a little after their event has ended.
    fn check_callbacks(&self) -> Result<(), Error> {
        let deadline = Instant::now() + std::time::Duration::from_secs(5);
        while self.callbacks.iter().any(|count| count.load(Ordering::SeqCst) == 0)
            && Instant::now() < deadline
        {
            std::thread::yield_now();
        }
        let wrong = self
            .callbacks
            .iter()
            .map(|count| count.load(Ordering::SeqCst))
            .find(|&count| count != 1);
        wrong.map_or(Ok(()), |count| {
            Err(failure(format!("the driver ran a callback {count} times")))
        })
    }
}

impl Session for Queues<'_> {
    fn begin(&mut self) -> Result<(), Error> {
        self.events = self.list.steps.iter().map(|_| None).collect();
        (self.calls, self.callbacks, self.start) =
            (Vec::with_capacity(self.events.len()), Vec::new(), Instant::now());
        Ok(())
    }

    fn now(&self) -> Time {
        since(self.start)
    }

    fn enqueue(&mut self, step: StepIndex, command: &DriverCommand) -> Result<(), Error> {
        let after: Vec<cl_event> =
            command.after.iter().map(|&earlier| self.event(earlier).get()).collect();
        self.calls.push((step, self.now()));
        let queue = &self.queues[command.queue.index()];
        let event = match command.work {
            Payload::Function(_) | Payload::Graph => unreachable!("a list with these is refused"),
            Payload::Kernel(cmdsim_models::Kernel { demand, time, .. }) => {
                let grid = grid(demand, self.full_group(), self.groups_that_fill);
                self.launch(
                    command.queue,
                    grid,
                    (time.as_ns_f64() * self.steps_per_ns) as u64,
                    &after,
                )
            }
            Payload::Bytes(bytes) => self.transfer(command, bytes as usize, &after),
            // SAFETY: the listed events are this session's.
            Payload::Nothing if command.kind == CommandKind::Barrier => unsafe {
                queue.enqueue_barrier_with_wait_list(&after)
            },
            // SAFETY: likewise.
            Payload::Nothing => unsafe { queue.enqueue_marker_with_wait_list(&after) },
        };
        self.events[step.0] = Some(event.map_err(refused)?);
        if self.is_eager {
            self.flush(command.queue)?;
        }
        if command.blocking || command.pageable { self.wait(step) } else { Ok(()) }
    }

    fn create_user_event(&mut self, step: StepIndex) -> Result<(), Error> {
        self.events[step.0] =
            Some(Event::new(event::create_user_event(self.context.get()).map_err(refused)?));
        Ok(())
    }

    fn signal(&mut self, user: StepIndex) -> Result<(), Error> {
        event::set_user_event_status(self.event(user).get(), 0).map_err(refused)
    }

    fn flush(&mut self, queue: QueueId) -> Result<(), Error> {
        self.queues[queue.index()].flush().map_err(refused)
    }

    fn finish(&mut self, queue: QueueId) -> Result<(), Error> {
        self.queues[queue.index()].finish().map_err(refused)
    }

    fn wait(&mut self, event: StepIndex) -> Result<(), Error> {
        self.event(event).wait().map_err(refused)
    }

    fn is_done(&mut self, event: StepIndex) -> Result<bool, Error> {
        self.event(event).command_execution_status().map(|status| status.0 <= 0).map_err(refused)
    }

    fn add_callback(&mut self, event: StepIndex, stage: Stage) -> Result<(), Error> {
        let counter = Arc::new(AtomicUsize::new(0));
        self.callbacks.push(counter.clone());
        // The driver may call at any time, or twice if it is faulty, so its reference is never taken back.
        let leaked = Arc::into_raw(counter).cast_mut().cast();
        self.event(event)
            .set_callback(Status::from(stage).opencl_code(), count_call, leaked)
            .map_err(refused)
    }

    /// A command is stamped as queued during its call, which bounds the offset between the clocks.
    fn end(&mut self) -> Result<Vec<Option<(Time, Time)>>, Error> {
        let (mut stamps, mut offset) = (vec![None; self.events.len()], i128::MIN);
        for &(step, called) in &self.calls {
            let event = self.event(step);
            let status = event.command_execution_status().map_err(refused)?.0;
            if status != 0 {
                return Err(failure(format!(
                    "a {} ended with status {status}",
                    self.list.steps[step.0].call.kind()
                )));
            }
            // Some drivers leave markers unstamped, or stamp them in any order.
            let stamp =
                |stamp: Result<u64, ClError>| stamp.ok().filter(|&ns| ns != 0).map(i128::from);
            offset = stamp(event.profiling_command_queued())
                .map_or(offset, |queued| offset.max(i128::from(called.elapsed().as_ns()) - queued));
            stamps[step.0] =
                stamp(event.profiling_command_start()).zip(stamp(event.profiling_command_end()));
            if matches!(&self.list.steps[step.0].call, DriverCall::Enqueue(command) if command.kind.is_marker())
            {
                stamps[step.0] =
                    stamps[step.0].map(|(start, end): (i128, i128)| (start, end.max(start)));
            }
        }
        self.check_callbacks()?;
        if offset == i128::MIN && stamps.iter().any(Option::is_some) {
            return Err(failure(
                "the driver stamped no command as queued, so its clock cannot be aligned"
                    .to_owned(),
            ));
        }
        let time =
            |ns: i128| Time::from(Duration::from_ns(ns.saturating_add(offset).max(0) as u64));
        Ok(stamps.into_iter().map(|run| run.map(|(start, end)| (time(start), time(end)))).collect())
    }
}

impl Drop for Queues<'_> {
    /// After a failure in mid-run, nothing may be left waiting for a user event or using the buffers.
    fn drop(&mut self) {
        let is_user = |(step, _): &(&ListedCall, _)| matches!(step.call, DriverCall::UserEvent);
        for user in
            self.list.steps.iter().zip(&self.events).filter(is_user).flat_map(|(_, event)| event)
        {
            _ = event::set_user_event_status(user.get(), 0);
        }
        self.queues.iter().for_each(|queue| _ = queue.flush());
        self.queues.iter().for_each(|queue| _ = queue.finish());
        for (buffer, pointer) in
            self.pinned.iter().zip(self.mapped).filter(|(_, pointer)| !pointer.is_null())
        {
            // SAFETY: this pointer came from mapping this buffer, and is not used again.
            _ = unsafe { self.queues[0].enqueue_unmap_mem_object(buffer.get(), pointer, &[]) }
                .map(|event| event.wait());
        }
    }
}
