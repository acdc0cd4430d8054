//! The dispatcher's part in a run's signature.

use cmdsim_sim::symbolic::Signature;

use super::{Dispatcher, KernelRun};

impl Dispatcher {
    /// `under_way` has the slots of the kernels with a share that have an alarm.
    pub fn describe(&self, under_way: &[u32], signature: &mut Signature) {
        self.pool.describe(signature);
        self.ready.describe(signature, |signature, slot| self.describe_work_left(slot, signature));
        signature.set(under_way, |signature, &slot| {
            self.describe_kernel(slot, signature);
            if let KernelRun::Whole(progress) = &self.kernels[slot].run {
                progress.describe(signature);
            }
        });
        signature.set(&self.waves, |signature, (_, wave)| self.describe_wave(wave, signature));
        signature.leave_out_if(self.timed.is_busy());
    }

    pub(super) fn describe_kernel(&self, slot: u32, signature: &mut Signature) {
        signature.name(self.kernels[slot].command.index());
        signature.add(self.kernels[slot].in_task.unwrap_or(0));
    }

    /// For a kernel that has groups to start, or may have again.
    pub(super) fn describe_work_left(&self, slot: u32, signature: &mut Signature) {
        let own = &self.kernels[slot];
        let groups = if let KernelRun::InWaves { groups_left, .. } = own.run {
            Some(groups_left)
        } else {
            None
        };
        signature.add((own.in_task.unwrap_or(0), groups));
        signature.time(own.kernel.time);
    }
}
