//! How many work-groups of the spinning kernel a device really runs at once.

use cmdsim_sim::Duration;

use crate::input::Error;

/// The most groups, up to one for each unit, that take no longer than a single one. OpenCL's compute units are
/// whatever the vendor says, and a full group may need several.
pub(super) fn groups_at_once(
    units: u32,
    time: impl Fn(u32) -> Result<Duration, Error>,
) -> Result<u32, Error> {
    // A second wave doubles the time, which sharing a core or a cache does not.
    let one_wave = time(1)?.scaled(1.6);
    let (mut fit, mut too_many, mut groups) = (1, units + 1, units);
    while fit + 1 < too_many {
        *(if time(groups)? <= one_wave { &mut fit } else { &mut too_many }) = groups;
        groups = fit.midpoint(too_many);
    }
    Ok(fit)
}

#[test]
fn a_device_that_counts_its_eus_gets_only_the_groups_that_fit() {
    for (units, room) in [(24, 3), (24, 21), (96, 6), (24, 24), (132, 264), (1, 1), (8, 1)] {
        let time = |groups: u32| Ok(Duration::from_us(100 * u64::from(groups.div_ceil(room)) + 7));
        assert_eq!(groups_at_once(units, time).unwrap(), room.min(units));
    }
}
