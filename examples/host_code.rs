//! Drives a device call by call, as OpenCL host code would: `cargo run --example host_code`.

use std::error::Error;

use cmdsim::opencl::Profiling;
use cmdsim::{Context, Device, Duration, KernelSpec, Operation, QueueOptions, Stage};

fn main() -> Result<(), Box<dyn Error>> {
    let mut context = Context::new(Device::load("h100")?);
    let copy = context.create_queue(QueueOptions::new("copy"))?;
    let compute = context.create_queue(QueueOptions::new("compute").priority(1))?;

    let camera = context.create_user_event("camera")?;
    let upload =
        context.enqueue(copy, Operation::write(16 << 20).name("upload").after([camera]))?;
    let groups = KernelSpec::groups(4096, 256, Duration::from_us(40));
    let fft = context.enqueue(compute, Operation::kernel(groups).name("fft").after([upload]))?;
    context.add_callback(upload, Stage::Finished, |context, _, status| {
        println!("upload {status} at {}", context.now())
    })?;

    context.work(Duration::from_us(100))?;
    context.signal(camera, 0)?;
    context.wait(&[fft])?;
    let ns = context.profiling(fft, Profiling::End)? - context.profiling(fft, Profiling::Start)?;
    println!("fft ran for {ns} ns\n\n{}", context.into_trace().summary());
    Ok(())
}
