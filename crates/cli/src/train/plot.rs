//! The plot of the training loss.

use anyhow::Result;
use plotters::prelude::*;

const INK: RGBColor = RGBColor(31, 96, 168);

/// More points than pixels would only make the file larger.
const MAX_POINTS: usize = 2000;

/// About as many as show the trend without the noise of single batches.
const TREND_POINTS: usize = 60;

/// An SVG picture of each step's loss, and of its trend.
pub fn loss_curve(title: &str, losses: &[f32]) -> Result<String> {
    let mut picture = String::new();
    let area = SVGBackend::with_string(&mut picture, (800, 480)).into_drawing_area();
    area.fill(&WHITE)?;
    let top = 1.05 * f64::from(losses.iter().copied().fold(1e-3, f32::max));
    let mut chart = ChartBuilder::on(&area)
        .caption(title, ("sans-serif", 24))
        .margin(20)
        .x_label_area_size(48)
        .y_label_area_size(60)
        .build_cartesian_2d(0..losses.len() + 1, 0.0..top)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.08))
        .label_style(("sans-serif", 16));
    mesh.x_desc("Step").y_desc("Cross-entropy").draw()?;

    for (points, style) in [(MAX_POINTS, INK.mix(0.3).stroke_width(1)), (TREND_POINTS, INK.stroke_width(2))] {
        let run = losses.len().div_ceil(points);
        let label = if run == 1 { "Each step".into() } else { format!("Mean of {run} steps") };
        let mean = |(index, losses): (usize, &[f32])| {
            (index * run + losses.len().div_ceil(2), f64::from(losses.iter().sum::<f32>()) / losses.len() as f64)
        };
        if points == TREND_POINTS || losses.len() > TREND_POINTS {
            // A lone step makes no line, so it gets a dot.
            let line = LineSeries::new(losses.chunks(run).enumerate().map(mean), style);
            let series = chart.draw_series(line.point_size(if losses.len() == 1 { 3 } else { 0 }))?;
            series.label(label).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperRight).label_font(("sans-serif", 16)).background_style(WHITE).draw()?;
    area.present()?;
    drop(chart);
    drop(area);
    Ok(picture)
}
