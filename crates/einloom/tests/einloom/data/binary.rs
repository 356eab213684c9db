//! Folders of IDX and CIFAR-10 files.

use einloom::data::{Form, ReadOptions};

use super::{Folder, assert_noted, assert_refused, numbers};

fn idx(shape: &[u32], data: &[u8]) -> Vec<u8> {
    let extents = shape.iter().flat_map(|extent| extent.to_be_bytes());
    [0, 0, 8, shape.len() as u8].into_iter().chain(extents).chain(data.iter().copied()).collect()
}

fn mnist() -> Folder {
    let folder = Folder::new();
    folder.write("raw/train-images-idx3-ubyte", idx(&[2, 1, 3], &[1, 2, 3, 4, 5, 6]));
    folder.write("raw/train-labels.idx1-ubyte", idx(&[2], &[7, 0]));
    folder.write("raw/Test_Images.idx3-ubyte.GZ", idx(&[1, 1, 3], &[7, 8, 9]));
    folder.write("raw/t10k-labels-idx1-ubyte", idx(&[1], &[3]));
    folder.write("raw/._train-images-idx3-ubyte", "litter");
    folder
}

#[test]
fn idx_files_are_found_in_any_usual_spelling() {
    let folder = mnist();
    let data = folder.read(&ReadOptions::new()).unwrap();
    assert_eq!(data.train().0.to_nested(), Ok([[[[1_u8, 2, 3]]], [[[4, 5, 6]]]]));
    assert_eq!((data.train().1.to_nested(), data.test().1.to_nested()), (Ok([7, 0]), Ok([3])));
    assert_eq!((data.preparation().form(), data.preparation().outputs()), (Form::Images, 10));
    assert_noted(data.notes(), &["none to train on", "\"3\""]);

    let new = |shape: &[u32]| data.preparation().read(folder.write("new-images-idx3-ubyte", idx(shape, &[9, 8, 7])));
    assert_eq!(new(&[1, 1, 3]).unwrap().tensor().to_nested(), Ok([[[[9_u8, 8, 7]]]]));
    assert_refused(new(&[1, 3, 1]), &["new-images", "[1, 3, 1]", "[1, 1, 3]"]);
}

#[test]
fn an_archive_may_lie_beside_the_folder_that_came_out_of_it() {
    let folder = mnist();
    folder.write("mnist.tar.gz", "packed");
    let data = folder.read(&ReadOptions::new()).unwrap();
    assert_eq!(data.train().1.to_nested(), Ok([7, 0]));
    assert_noted(data.notes(), &["left out", "mnist.tar.gz"]);
}

#[test]
fn idx_files_must_belong_together() {
    for (name, bytes, cause) in [
        ("train-labels.idx1-ubyte", idx(&[1], &[0]), "holds 1 labels"),
        ("train-labels.idx1-ubyte", idx(&[2], &[0, 200]), "at index 1 is 200"),
        ("t10k-labels-idx1-ubyte", idx(&[1], &[10]), "below 10"),
        ("Test_Images.idx3-ubyte.GZ", idx(&[1, 1, 1], &[0]), "images of 1x1"),
        ("other-train-images-idx3-ubyte", idx(&[1, 1, 1], &[0]), "different data sets"),
    ] {
        let folder = mnist();
        folder.write(&format!("raw/{name}"), bytes);
        assert_refused(folder.read(&ReadOptions::new()), &[name, cause]);
    }
    assert_refused(Folder::new().read(&ReadOptions::new()), &["it holds no IDX files"]);
}

/// Each plane of an image is filled with ten times its label plus its channel.
fn cifar(labels: &[u8]) -> Vec<u8> {
    let record = |&label: &u8| [label].into_iter().chain((0..3).flat_map(move |channel| [10 * label + channel; 1024]));
    labels.iter().flat_map(record).collect()
}

#[test]
fn cifar_batches_are_joined_in_order() {
    let folder = Folder::new();
    folder.write("data_batch_2.bin", cifar(&[1]));
    folder.write("data_batch_1.bin", cifar(&[2, 0]));
    let data = folder.read(&ReadOptions::new()).unwrap();
    assert_eq!(
        (data.train().0.size(0), data.test().0.size(0), &*data.preparation().classes().unwrap()[9]),
        (2, 1, "truck")
    );
    assert_noted(data.notes(), &["no test_batch.bin"]);

    let test = folder.write("test_batch.bin", cifar(&[2]));
    folder.write("batches.meta.txt", "ant\r\nbee\r\ncow\r\n\r\n");
    let data = folder.read(&ReadOptions::new()).unwrap();
    assert_eq!(data.preparation().classes().unwrap(), ["ant", "bee", "cow"]);
    assert_eq!(data.train().1.to_nested(), Ok([2, 0, 1]));
    assert_eq!(numbers(&data.train().0.mean([2, 3])), [20.0, 21.0, 22.0, 0.0, 1.0, 2.0, 10.0, 11.0, 12.0]);
    assert_noted(data.notes(), &["missing", "data_batch_3.bin"]);
    assert_eq!(numbers(data.preparation().read(test).unwrap().tensor()), numbers(&data.test().0));

    folder.write("test_batch.bin", cifar(&[0, 3]));
    assert_refused(folder.read(&ReadOptions::new()), &["test_batch.bin", "at index 1 is 3"]);
    folder.write("test_batch.bin", &cifar(&[0, 1])[..5000]);
    assert_refused(folder.read(&ReadOptions::new()), &["test_batch.bin", "cut off"]);
}
