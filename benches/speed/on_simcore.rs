//! The same model as one simcore component, which is the cheapest way to use simcore.

use std::cell::RefCell;
use std::rc::Rc;

use simcore::{Event, EventHandler, Simulation, SimulationContext};

use crate::heap::{Happening, Model};
use crate::pipeline::ENQUEUE;

struct Component(Model, SimulationContext);

impl EventHandler for Component {
    fn on(&mut self, event: Event) {
        let Self(model, context) = self;
        let happening =
            *event.data.downcast_ref::<Happening>().expect("there is one type of event");
        model.handle(happening, event.time as u64, |delay, next| {
            _ = context.emit_self(next, delay as f64)
        });
    }
}

pub fn run() -> u64 {
    let mut simulation = Simulation::new(0);
    let context = simulation.create_context("device");
    context.emit_self(Happening::Enqueued(0), ENQUEUE as f64);
    simulation.add_handler("device", Rc::new(RefCell::new(Component(Model::new(), context))));
    simulation.step_until_no_events();
    simulation.time() as u64
}
