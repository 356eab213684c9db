//! Data sets of arrays, in memory and in npz files.

use einloom::Result;
use einloom::data::{Dataset, Form, ReadOptions, Task};
use einloom::prelude::*;

use super::{assert_refused, contents, numbers};
use crate::checks::counting;

fn dataset(inputs: &Tensor, labels: &Tensor) -> Result<Dataset> {
    Dataset::new((inputs.clone(), labels.clone()), (inputs.clone(), labels.clone()), &ReadOptions::new())
}

#[test]
fn only_the_training_part_decides_the_scaling() {
    let train = (Tensor::from([[1, 7], [3, 7]]), Tensor::from([10.0, 30.0]));
    let test = (Tensor::from([[12, 8]]), Tensor::from([50.0]));
    let data = Dataset::new(train, test, &ReadOptions::new().task(Task::Regression)).unwrap();
    assert_eq!(data.train().0.to_nested(), Ok([[-1_f32, 0.0], [1.0, 0.0]]));
    assert_eq!((data.test().0.to_nested(), data.test().1.to_nested()), (Ok([[10_f32, 1.0]]), Ok([[3_f32]])));
    assert_eq!(data.preparation().unscale(&data.test().1).item(), Ok(50.0_f64));
}

#[test]
fn images_get_their_channels_first_and_bytes_stay_bytes() {
    let (images, labels) = (counting([2, 3, 5, 6]).cast(DType::U8), Tensor::from([0, 1]));
    for stored in [images.clone(), images.permute(&[0, 2, 3, 1])] {
        let data = dataset(&stored, &labels).unwrap();
        assert_eq!((data.train().0.ty(), numbers(&data.train().0)), (images.ty(), numbers(&images)));
    }
    let floats = dataset(&Tensor::from([[[0.0, 0.0]], [[0.5, 0.5]]]), &labels).unwrap();
    assert_eq!(
        (floats.preparation().form(), floats.train().0.to_nested()),
        (Form::Images, Ok([[[[-1_f32; 2]]], [[[1.0; 2]]]]))
    );
}

#[test]
fn labels_may_be_a_column_or_one_hot() {
    let (inputs, labels) = (counting([6, 2]), Tensor::from([0, 2, 1, 1, 2, 0]));
    let plain = contents(&dataset(&inputs, &labels).unwrap());
    for other in [labels.unsqueeze(1), labels.cast(DType::F64), labels.one_hot(3, DType::F32), &labels * 5 - 1] {
        assert_eq!(contents(&dataset(&inputs, &other).unwrap()), plain);
    }
}

#[test]
fn unfit_arrays_are_refused() {
    let (inputs, labels) = (counting([2, 2]), Tensor::from([0, 1]));
    assert_refused(dataset(&counting([3, 2]), &labels), &["3 inputs, but 2 labels"]);
    assert_refused(dataset(&Tensor::from([[0.0, 0.0], [0.0, f64::NAN]]), &labels), &["input at index 1 holds NaN"]);
    assert_refused(dataset(&inputs, &inputs), &["one-hot"]);
    assert_refused(dataset(&inputs, &Tensor::from([4, 4])), &["every label is \"4\""]);
    assert_refused(dataset(&counting([2, 0]), &labels), &["nothing to train on"]);
    assert_refused(dataset(&counting([0, 2]), &counting([0])), &["nothing to train on"]);
    assert_refused(dataset(&Tensor::zeros([2, 1 << 32], DType::F32), &labels), &["past the limit"]);
}

#[cfg(feature = "numpy")]
#[test]
fn an_npz_may_name_its_arrays_in_the_usual_ways() {
    let (inputs, labels) = (counting([6, 2]), Tensor::from([0, 1, 0, 1, 0, 1]));
    let folder = super::Folder::new();
    let path = folder.0.path().join("data.NPZ");
    let write = |names: &[&str]| {
        einloom::io::write_npz(&path, names.iter().zip([&inputs, &labels].into_iter().cycle())).unwrap()
    };
    let read = |names: &[&str]| {
        write(names);
        Dataset::read(&path, &super::whole())
    };
    let expected = dataset(&inputs, &labels).unwrap();
    for names in
        [["x_train", "y_train", "x_test", "y_test"], ["train_images", "train_labels", "val_images", "val_labels"]]
    {
        assert_eq!(contents(&read(&names).unwrap()), contents(&expected));
    }
    for names in [["X", "y"], ["data", "target"], ["arr_0", "arr_1"]] {
        assert_eq!(contents(&read(&names).unwrap())[..2], contents(&expected)[..2]);
    }
    super::assert_noted(read(&["x", "y", "weights"]).unwrap().notes(), &["left out", "weights"]);
    assert_refused(read(&["a", "b"]), &["data.NPZ", "\"x_train\" or \"x\"", "\"a\", \"b\""]);
    assert_refused(read(&["x_train", "y_train", "x_test"]), &["\"y_test\""]);

    for names in [&["anything"][..], &["x", "y"]] {
        write(names);
        assert_eq!(numbers(expected.preparation().read(&path).unwrap().tensor()), numbers(&expected.train().0));
    }
}
