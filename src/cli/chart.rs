//! The loss curve, in text and as SVG.

use super::console::figure;
use crate::{Epoch, Measure};

/// The training and validation losses, each as (epoch, loss), and the range of all of them.
struct Curves {
    lines: [Vec<(f64, f64)>; 2],
    low: f64,
    high: f64,
    epochs: f64,
}

impl Curves {
    /// A ranking's validation loss is on another scale than its training loss, so it is drawn alone.
    fn new(history: &[Epoch], measure: Measure) -> Self {
        let valid: Vec<_> = history.iter().filter_map(|record| Some((record.epoch as f64, record.valid?))).collect();
        let train = history.iter().map(|record| (record.epoch as f64, record.train));
        let lines = [train.filter(|_| measure != Measure::Loss || valid.is_empty()).collect(), valid];
        let losses = || lines.iter().flatten().map(|point: &(f64, f64)| point.1);
        let (low, high) = (losses().fold(f64::MAX, f64::min), losses().fold(f64::MIN, f64::max));
        Self { lines, low, high, epochs: history.len() as f64 }
    }

    /// A point's place from the left and from the top, each from 0 to 1.
    fn place(&self, (epoch, loss): (f64, f64)) -> (f64, f64) {
        (
            (epoch - 1.0) / (self.epochs - 1.0).max(1.0),
            (self.high - loss) / (self.high - self.low).max(f64::MIN_POSITIVE),
        )
    }
}

pub fn text(history: &[Epoch], measure: Measure) -> Vec<String> {
    const HEIGHT: usize = 8;
    let (curves, width) = (Curves::new(history, measure), (2 * history.len()).clamp(2, 60) - 1);
    let (mut grid, mut legend) = (vec![vec![' '; width]; HEIGHT], String::new());
    for (line, (mark, name)) in
        curves.lines.iter().zip([('*', "train"), ('o', "valid")]).filter(|line| !line.0.is_empty())
    {
        for (x, y) in line.iter().map(|&point| curves.place(point)) {
            grid[(y * (HEIGHT - 1) as f64).round() as usize][(x * (width - 1) as f64).round() as usize] = mark;
        }
        legend += &format!("  {mark} {name}");
    }
    let label = |row| match row {
        0 => figure(curves.high),
        _ if row == HEIGHT - 1 => figure(curves.low),
        _ => String::new(),
    };
    let rows = grid
        .iter()
        .enumerate()
        .map(|(row, marks)| format!("{:>9} |{}", label(row), String::from_iter(marks).trim_end()));
    rows.chain([format!("{:>9} +{} epoch {}{legend}", measure.name(), "-".repeat(width), history.len())]).collect()
}

pub fn svg(history: &[Epoch], measure: Measure) -> String {
    let (curves, [left, top, width, height]) = (Curves::new(history, measure), [80.0, 30.0, 540.0, 280.0]);
    let mut parts = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 360" font-family="sans-serif" font-size="13">"#
            .to_owned(),
        r#"<rect width="640" height="360" fill="white"/>"#.to_owned(),
        format!(r#"<text x="{left}" y="18">{} by epoch</text>"#, measure.name()),
    ];
    for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
        let (y, loss) = (top + share * height, figure(curves.high - share * (curves.high - curves.low)));
        let epoch = (1.0 + share * (curves.epochs - 1.0)).round();
        let x = left + width * curves.place((epoch, 0.0)).0;
        parts.push(format!(r##"<path d="M{left} {y}h{width}" stroke="#ddd"/>"##));
        parts.push(format!(r#"<text x="72" y="{y}" dy="4" text-anchor="end">{loss}</text>"#));
        parts.push(format!(r#"<text x="{x:.1}" y="335" text-anchor="middle">{epoch}</text>"#));
    }
    let styles = [("train", "#0072b2", 520), ("valid", "#d55e00", 580)];
    for (line, (name, colour, x)) in curves.lines.iter().zip(styles).filter(|line| !line.0.is_empty()) {
        let points = line.iter().map(|&point| curves.place(point));
        let points: String = points.map(|(x, y)| format!("{:.1},{:.1} ", left + x * width, top + y * height)).collect();
        parts.push(format!(r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#));
        parts.push(format!(r#"<text x="{x}" y="18" fill="{colour}">{name}</text>"#));
    }
    parts.join("\n") + "\n</svg>\n"
}
