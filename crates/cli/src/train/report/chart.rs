//! Curves of a metric against the step.

use anyhow::Result;
use plotters::prelude::*;

use crate::train::progress::{Record, Split};

/// Each differs from the others in lightness as well as in hue.
const CURVES: [(Split, &str, RGBColor); 3] = [
    (Split::Train, "Training batches", RGBColor(110, 165, 220)),
    (Split::Validation, "Validation", RGBColor(190, 80, 10)),
    (Split::Test, "Test", RGBColor(20, 50, 100)),
];

/// More dots than this would hide their line.
const MAX_DOTS: usize = 30;

/// What to draw.
#[derive(Clone, Copy)]
pub enum Metric {
    /// A loss, with its name.
    Loss(&'static str),
    Accuracy,
}

/// An SVG picture with a curve for each split that has records.
pub fn draw(records: &[Record], metric: Metric) -> Result<String> {
    let point = |record: &Record| match metric {
        Metric::Loss(_) => Some((record.step, record.loss)),
        Metric::Accuracy => Some((record.step, 100.0 * record.accuracy?)),
    };
    let (last, greatest) = records.iter().filter_map(point).fold((1, 1e-3), |(x, y), it| (it.0.max(x), it.1.max(y)));
    let (name, top, corner) = match metric {
        Metric::Loss(name) => (name, 1.05 * greatest, SeriesLabelPosition::UpperRight),
        Metric::Accuracy => ("Accuracy (%)", 101.0, SeriesLabelPosition::LowerRight),
    };

    let mut picture = String::new();
    let area = SVGBackend::with_string(&mut picture, (640, 400)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .margin(12)
        .margin_right(24)
        .x_label_area_size(48)
        .y_label_area_size(72)
        .build_cartesian_2d(0..last, 0.0..top)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(1).light_line_style(TRANSPARENT).bold_line_style(BLACK.mix(0.08));
    mesh.x_labels(8).y_label_formatter(&tick).label_style(("sans-serif", 18)).x_desc("Step").y_desc(name).draw()?;

    for (split, label, colour) in CURVES {
        let points = Vec::from_iter(records.iter().filter(|record| record.split == split).filter_map(point));
        if !points.is_empty() {
            let (style, dot) = (colour.filled().stroke_width(2), if points.len() <= MAX_DOTS { 3 } else { 0 });
            let series = chart.draw_series(LineSeries::new(points, style).point_size(dot))?;
            series.label(label).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
    }
    let mut legend = chart.configure_series_labels();
    legend.position(corner).label_font(("sans-serif", 18)).background_style(WHITE.mix(0.8)).draw()?;
    area.present()?;
    drop(chart);
    drop(area);
    Ok(picture)
}

/// A loss on its way to infinity needs an exponent.
fn tick(&value: &f64) -> String {
    if value < 1e5 { (value as f32).to_string() } else { format!("{value:.1e}") }
}
