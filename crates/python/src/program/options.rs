//! The options of a program, and the pairing of its donated arguments with its results.

use std::collections::{BTreeMap, HashMap};

use einloom::settings::Settings;
use einloom::{ArrayType, Device, Precision, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::failure::{Class, Outcome};
use crate::parameter::{Parameter, choices};
use crate::value::Value;

choices! {
    Device {
        "cpu" => Device::Cpu,
        "cuda" => Device::Cuda,
    }
    Precision {
        "highest" => Precision::Highest,
        "default" => Precision::Default,
        "fast" => Precision::Fast,
        "ordered" => Precision::Ordered,
    }
}

/// The value of an option, unless it is `None`.
fn chosen<T: Parameter>(name: &str, value: &Bound<'_, PyAny>) -> Outcome<Option<T>> {
    Parameter::from_value(&Value::of(value)?).map_err(|failure| failure.about(format_args!("`{name}`")))
}

/// The keyword arguments of every constructor.
#[derive(Default)]
pub struct Options {
    /// For each donated argument, the result that it was given for, if it was.
    pub donate: BTreeMap<usize, Option<usize>>,
    pub capsules: bool,
    pub overwrite_readonly: bool,
    pub device: Option<Device>,
    precision: Option<Precision>,
}

impl Options {
    pub fn new(keywords: Option<&Bound<'_, PyDict>>) -> Outcome<Options> {
        let mut options = Options::default();
        for (name, value) in keywords.into_iter().flatten() {
            match name.extract::<&str>()? {
                "donate" if value.is_instance_of::<PyDict>() => options.donate = value.extract()?,
                "donate" => options.donate = value.extract::<Vec<usize>>()?.into_iter().map(|at| (at, None)).collect(),
                "capsules" => options.capsules = value.extract()?,
                "overwrite_readonly" => options.overwrite_readonly = value.extract()?,
                "device" => options.device = chosen("device", &value)?,
                "precision" => options.precision = chosen("precision", &value)?,
                other => return Err(Class::Type.saying(format_args!("a program has no option `{other}`"))),
            }
        }
        Ok(options)
    }

    /// What the program is traced and compiled under.
    pub fn settings(&self) -> Settings {
        let settings = self.device.into_iter().fold(Settings::new(), Settings::device);
        self.precision.into_iter().fold(settings, Settings::precision)
    }

    /// For each result, the argument that was given for it, or else the first free one of its type.
    pub fn places(&self, arguments: &[ArrayType], results: &[Tensor]) -> Outcome<Vec<Option<usize>>> {
        let mut places = vec![None; results.len()];
        let mut free = HashMap::<&ArrayType, Vec<usize>>::new();
        for (&argument, &result) in self.donate.iter().rev() {
            match result {
                None => free.entry(&arguments[argument]).or_default().push(argument),
                Some(at) if results.get(at).map(Tensor::ty) == Some(&arguments[argument]) && places[at].is_none() => {
                    places[at] = Some(argument);
                }
                Some(at) => {
                    return Err(
                        Class::Value.saying(format_args!("result {at} cannot take argument {argument}'s place"))
                    );
                }
            }
        }
        Ok(places
            .into_iter()
            .zip(results)
            .map(|(place, result)| place.or_else(|| free.get_mut(result.ty())?.pop()))
            .collect())
    }
}
