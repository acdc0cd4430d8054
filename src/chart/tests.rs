//! Layouts hold at every size.

use super::{Chart, ChartStyle};
use crate::checker::cases::property::for_all;
use crate::checker::cases::random_scenario::Coverage;
use crate::lanes::categories::ColorBy;

fn assert_tidy(chart: &Chart) {
    let scene = chart.scene();
    let boxes: Vec<_> = scene.texts().collect();
    for (position, &(text, _, [left, top, right, bottom])) in boxes.iter().enumerate() {
        assert!(
            left >= 0.0 && top >= 0.0 && right <= scene.width && bottom <= scene.height,
            "{text} is cut off"
        );
        for &(other, _, edges) in &boxes[..position] {
            let is_apart =
                right <= edges[0] || edges[2] <= left || bottom <= edges[1] || edges[3] <= top;
            assert!(is_apart, "{text} collides with {other}");
        }
    }
}

#[test]
fn labels_never_collide_or_leave_the_picture() {
    let size = |text: &str| text.parse().unwrap();
    let column = ChartStyle::default().width(size("3.33in"));
    let styles = [
        ChartStyle::default(),
        column.clone().color_by(ColorBy::Queue),
        ChartStyle::default().width(size("1.8in")).log_y(true),
    ];
    let is_tidy = |scenario: &crate::Scenario| {
        let trace = scenario.run().unwrap();
        let charts = [
            Ok(Chart::critical_path(&trace, ..)),
            Chart::units(&trace, ..),
            Chart::response_times(&trace),
        ];
        for chart in charts.into_iter().flatten() {
            styles.iter().for_each(|style| assert_tidy(&chart.with_style(style).unwrap()));
            // The height that a refusal names is enough.
            let low = |height: &str| {
                chart.with_style(&column.clone().without_title().height(size(height)))
            };
            let refusal = low("0.2in").unwrap_err().to_string();
            let needed = refusal.split_once("which needs ").unwrap().1.split_once(';').unwrap().0;
            assert_tidy(&low(needed).unwrap());
        }
        Ok(())
    };
    for_all(0..300, Coverage::Everything, is_tidy).unwrap();
}
