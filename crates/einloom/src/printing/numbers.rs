//! Numbers as text of one width, aligned at the decimal point.

use einloom_core::{DType, Kind, Scalar};

/// The most decimals that are shown unless more are asked for.
const DECIMALS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Notation {
    Positional,
    Scientific,
}

/// What the format asks for. The rest is chosen to suit the numbers.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub(super) notation: Option<Notation>,
    pub(super) decimals: Option<usize>,
}

/// The text of each of one or more elements.
pub(super) fn column(elements: &[Scalar], style: Style) -> Vec<String> {
    let dtype = elements[0].dtype();
    let real = || floats(&Vec::from_iter(elements.iter().map(|x| x.to_f64())), dtype.real(), style, "");
    match dtype.kind() {
        Kind::Float => real(),
        Kind::Complex => {
            let imaginary =
                floats(&Vec::from_iter(elements.iter().map(|x| x.to_complex().im)), dtype.real(), style, "+");
            let join = |(real, imaginary): (String, String)| {
                let (digits, padding) = imaginary.split_at(imaginary.trim_end().len());
                format!("{real}{digits}i{padding}")
            };
            real().into_iter().zip(imaginary).map(join).collect()
        }
        Kind::Bool => elements.iter().map(|x| format!("{:>5}", x.to::<bool>())).collect(),
        Kind::Signed | Kind::Unsigned => aligned_right(elements.iter().map(Scalar::to_string).collect()),
    }
}

/// `plus` goes before each value that has no minus.
fn floats(values: &[f64], dtype: DType, style: Style, plus: &str) -> Vec<String> {
    let notation = style.notation.unwrap_or_else(|| notation_for(values, dtype));
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let own_decimals = |value| style.decimals.unwrap_or_else(|| decimals_for(value, dtype, notation));
    let decimals = finite().map(own_decimals).max().unwrap_or(0);
    let exponent_digits =
        finite().map(|value| scientific(value, decimals).1.abs().to_string().len()).fold(2, usize::max);
    // As in NumPy, a point marks a whole number as a float, unless no decimals were asked for.
    let point = |decimals| if decimals == 0 && style.decimals.is_none() { "." } else { "" };

    let text = |&value: &f64| {
        let sign = if value.is_sign_negative() && !value.is_nan() { "-" } else { plus };
        match notation {
            _ if value.is_nan() => format!("{sign}nan"),
            _ if value.is_infinite() => format!("{sign}inf"),
            Notation::Positional => {
                let own = own_decimals(value);
                format!("{sign}{:.own$}{}{}", value.abs(), point(own), " ".repeat(decimals - own))
            }
            Notation::Scientific => {
                let (mantissa, exponent) = scientific(value.abs(), decimals);
                format!("{sign}{mantissa}{}e{exponent:+0width$}", point(decimals), width = exponent_digits + 1)
            }
        }
    };
    aligned_right(values.iter().map(text).collect())
}

/// Scientific where the values are tiny, far apart, or have more digits than the dtype can vouch for.
fn notation_for(values: &[f64], dtype: DType) -> Notation {
    let magnitudes = || values.iter().map(|value| value.abs()).filter(|&value| value.is_finite() && value != 0.0);
    let (least, greatest) = (magnitudes().fold(f64::INFINITY, f64::min), magnitudes().fold(0.0, f64::max));
    let (tiny, huge) = match dtype {
        DType::F64 => (1e-4, 1e8),
        DType::F32 => (f64::from(1e-4_f32), 1e6),
        _ => (1e-4, 1e3),
    };
    if greatest >= huge || least < tiny || greatest > 1e3 * least { Notation::Scientific } else { Notation::Positional }
}

/// The fewest decimals that identify `value` in its dtype, or that say as much as [`DECIMALS`] do.
fn decimals_for(value: f64, dtype: DType, notation: Notation) -> usize {
    let rounded = |decimals: usize| -> f64 {
        let text = match notation {
            Notation::Positional => format!("{value:.decimals$}"),
            Notation::Scientific => format!("{value:.decimals$e}"),
        };
        text.parse().expect("a float's text parses")
    };
    let finest = rounded(DECIMALS);
    let suffices = |rounded: f64| rounded == finest || Scalar::from_f64(dtype, rounded).to_f64() == value;
    (0..DECIMALS).find(|&decimals| suffices(rounded(decimals))).unwrap_or(DECIMALS)
}

/// The mantissa and the exponent of a finite value.
fn scientific(value: f64, decimals: usize) -> (String, i32) {
    let text = format!("{value:.decimals$e}");
    let (mantissa, exponent) = text.split_once('e').expect("scientific notation has an exponent");
    (mantissa.into(), exponent.parse().expect("an exponent is an integer"))
}

fn aligned_right(texts: Vec<String>) -> Vec<String> {
    let width = texts.iter().map(String::len).max().unwrap_or(0);
    texts.iter().map(|text| " ".repeat(width - text.len()) + text).collect()
}
