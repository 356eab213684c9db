//! Folders of images.

use std::io::Cursor;

use einloom::data::{Dataset, Preparation, ReadOptions};
use einloom::prelude::*;
use image::{DynamicImage, GrayImage, ImageBuffer, ImageFormat, Luma, LumaA, Rgb, RgbImage, Rgba, RgbaImage};

use super::{Folder, assert_noted, assert_refused, contents, numbers, whole};

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn grey(height: u32, width: u32, level: u8) -> DynamicImage {
    GrayImage::from_pixel(width, height, Luma([level])).into()
}

fn png(level: u8) -> Vec<u8> {
    encoded(grey(2, 3, level), ImageFormat::Png)
}

/// A folder in which each of `names` is a grey image, whose level is its position.
fn folder_of(names: &[&str]) -> Folder {
    let folder = Folder::new();
    names.iter().zip(0..).for_each(|(name, level)| drop(folder.write(name, png(level))));
    folder
}

#[test]
fn sizes_modes_formats_and_strays_make_no_difference() {
    let folder = folder_of(&["cat/0.png"]);
    folder.write("cat/1.PNG", encoded(grey(20, 9, 10), ImageFormat::Png));
    folder.write("cat/2.jpg", encoded(grey(2, 3, 20).into_luma16(), ImageFormat::Png));
    folder.write("cat/more/3.Bmp", encoded(grey(2, 3, 30).into_rgb8(), ImageFormat::Bmp));
    folder.write("dog/4.webp", encoded(grey(2, 3, 40).into_rgba8(), ImageFormat::WebP));
    folder.write("dog/5.JPEG", encoded(grey(8, 8, 128), ImageFormat::Jpeg));
    folder.write("dog/6.pgm", [&b"P5 1 1 255\n"[..], &[60]].concat());
    for stray in [
        ".DS_Store",
        "cat/._0.png",
        "cat/Thumbs.db",
        "__MACOSX/cat/0.png",
        "dog/.cache/0.png",
        "dog/notes.txt",
        "README",
    ] {
        folder.write(stray, "not an image");
    }
    let data = folder.read(&whole()).unwrap();
    assert_eq!(data.train().0.ty().to_string(), "u8(7, 1, 2, 3)");
    assert_eq!(numbers(&data.train().0), [0.0, 10.0, 20.0, 30.0, 40.0, 128.0, 60.0].map(|level| [level; 6]).concat());
    assert_eq!(data.train().1.to_nested(), Ok([0, 0, 0, 0, 1, 1, 1]));
    assert_eq!(data.preparation().classes().unwrap(), ["cat", "dog"]);
    assert_noted(data.notes(), &["left out", "README", "notes.txt"]);
    assert!(!data.notes().concat().contains("Thumbs"));
}

#[test]
fn colours_become_planes_and_transparency_white() {
    let folder = Folder::new();
    folder.write(
        "a/0.png",
        encoded(RgbImage::from_fn(2, 1, |x, _| Rgb([1, 2, 3].map(|c| c + 10 * x as u8))), ImageFormat::Png),
    );
    folder
        .write("b/0.png", encoded(RgbaImage::from_fn(2, 1, |x, _| Rgba([0, 0, 255, 51 * x as u8])), ImageFormat::Png));
    let expected = [[[[1_u8, 11]], [[2, 12]], [[3, 13]]], [[[255, 204]], [[255, 204]], [[255, 255]]]];
    assert_eq!(folder.read(&whole()).unwrap().train().0.to_nested(), Ok(expected));
}

#[test]
fn photographs_are_turned_upright() {
    let left_dark = encoded(GrayImage::from_fn(16, 8, |x, _| Luma([if x < 8 { 0 } else { 255 }])), ImageFormat::Jpeg);
    // An Exif segment with one entry: the orientation is 6, a quarter turn clockwise.
    let exif = b"\xff\xe1\x00\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let folder = Folder::new();
    for name in ["a/0.jpg", "b/0.jpg"] {
        folder.write(name, [&left_dark[..2], exif, &left_dark[2..]].concat());
    }
    let images = folder.read(&whole()).unwrap().train().0.clone();
    assert!(images.has_shape([2, 1, 16, 8]));
    assert_eq!(numbers(&images.index(0).gt(127)), [[0.0; 64], [1.0; 64]].concat());
}

#[test]
fn large_images_are_scaled_down_unless_a_size_is_given() {
    let folder = Folder::new();
    for name in ["a/0.png", "b/0.png"] {
        folder.write(name, encoded(grey(50, 100, 0), ImageFormat::Png));
    }
    let data = folder.read(&whole()).unwrap();
    assert_noted(data.notes(), &["50x100 are scaled to 32x64"]);
    assert!(folder.read(&whole().image_size(70, 5)).unwrap().train().0.has_shape([2, 1, 70, 5]));
}

#[test]
fn parts_above_the_classes_are_kept() {
    let parts = |names: &[&str]| {
        let data = folder_of(names).read(&ReadOptions::new()).unwrap();
        (data.train().0.size(0), numbers(&data.test().0.max([1, 2, 3])), numbers(&data.test().1))
    };
    assert_eq!(parts(&["Train/a/0.png", "Train/b/0.png", "test/b/0.png", "val/a/0.png"]), (2, vec![2.0], vec![1.0]));
    assert_eq!(
        parts(&["set/train/a/0.png", "set/train/b/0.png", "set/test/0.png", "set/val/a/0.png"]),
        (2, vec![3.0], vec![0.0])
    );
    assert_eq!(parts(&["train/a/0.png", "train/a/1.png", "train/b/0.png", "test/0.png"]).0, 2);
    assert_eq!(
        folder_of(&["car/0.png", "train/0.png"]).read(&whole()).unwrap().preparation().classes().unwrap(),
        ["car", "train"]
    );

    assert_refused(folder_of(&["train/a/0.png", "train/b/0.png", "test/c/0.png"]).read(&whole()), &["class \"c\""]);
    assert_refused(folder_of(&["train/0.png", "test/0.png"]).read(&whole()), &["a folder for each class"]);
    assert_eq!(parts(&["readme.txt", "pets/a/0.png", "pets/a/1.png", "pets/b/0.png"]).0, 2);
    assert_refused(folder_of(&["a/0.png"]).read(&whole()), &["has only \"a\""]);
    assert_refused(folder_of(&["a/0.png", "b/0.txt"]).read(&whole()), &["has only \"a\""]);
}

/// A folder with an image for each of the classes `a` and `b` in each of `places`, where `C` stands for the class.
fn placed(places: &[&str]) -> Folder {
    let names =
        Vec::from_iter(places.iter().flat_map(|place| ["a", "b"].map(|class| place.replace('C', class) + "/0.png")));
    folder_of(&Vec::from_iter(names.iter().map(String::as_str)))
}

#[test]
fn parts_may_have_other_names_and_places() {
    let clean = contents(&placed(&["train/C", "test/C"]).read(&whole()).unwrap());
    for places in [
        &["training_set/C", "test_set/C"][..],
        &["Train Data/C", "Validation Data/C"],
        &["TrainingSet/C", "TestSet/C"],
        &["train2017/C", "val2017/C"],
        &["pets-train/C", "pets-eval/C"],
        &["seg_train/seg_train/C", "seg_test/seg_test/C", "seg_pred/seg_pred/C"],
        &["train/images/C", "dev/images/C"],
        &["photos/C", "test/C"],
        &["C", "test/C"],
        &["C/train", "C/test"],
        &["set/C/training_images", "set/C/val"],
    ] {
        let data = placed(places).read(&whole()).unwrap();
        assert_eq!(data.preparation().classes().unwrap(), ["a", "b"], "{places:?}");
        assert_eq!(contents(&data), clean, "{places:?}");
    }
    let things = folder_of(&["freight_train/x/0.png", "test_tube/0.png", "van/0.png"]).read(&whole()).unwrap();
    assert_eq!(things.preparation().outputs(), 3);
    assert_refused(folder_of(&["pets_train/0.png", "pets_test/0.png"]).read(&whole()), &["a folder for each class"]);
    assert_refused(placed(&["train_1/C", "train_2/C"]).read(&whole()), &["could be the part to train on"]);
}

#[test]
fn levels_that_could_both_be_the_classes_are_refused_until_one_is_named() {
    let folder = placed(&["entrenamiento/C", "prueba/C"]);
    assert_refused(folder.read(&whole()), &["\"prueba\"", "\"a\", \"b\"", "1 or 2"]);
    for (level, classes) in [("1", ["entrenamiento", "prueba"]), ("2", ["a", "b"])] {
        let data = folder.read(&whole().label(level)).unwrap();
        assert_eq!(data.preparation().classes().unwrap(), classes);
        assert_eq!(data.train().1.to_nested(), Ok([0, 0, 1, 1]));
    }
    assert_refused(folder.read(&whole().label("kind")), &["level"]);
    folder.write("entrenamiento/c/0.png", png(0));
    folder.write("nuevas/0.png", png(0));
    assert_refused(folder.read(&whole()), &["1 or 2"]);
}

#[test]
fn a_preparation_of_version_one_finds_the_layout_that_it_was_made_from() {
    for (places, classes) in
        [(["C/train", "C/test"], r#""a","b""#), (["test_set/C", "train_set/C"], r#""test_set","train_set""#)]
    {
        let saved =
            format!(r#"{{"version":1,"inputs":{{"images":{{"shape":[1,2,3]}}}},"target":{{"classes":[{classes}]}}}}"#);
        let data = placed(&places).read(&whole().preparation(saved.parse().unwrap())).unwrap();
        assert_eq!((data.train().1.to_nested(), data.preparation().to_string()), (Ok([0, 0, 1, 1]), saved));
    }
}

#[test]
fn images_of_sixteen_bits_are_prepared_as_arrays_of_them_are() {
    fn count(image: usize, x: u32, channel: u16) -> u16 {
        1000 + 7 * image as u16 + 3 * x as u16 * (1 + channel)
    }
    fn grey(n: usize) -> Vec<u8> {
        encoded(ImageBuffer::from_fn(5, 1, |x, _| Luma([count(n, x, 0)])), ImageFormat::Png)
    }
    fn opaque(n: usize) -> Vec<u8> {
        encoded(ImageBuffer::from_fn(5, 1, |x, _| LumaA([count(n, x, 0), u16::MAX])), ImageFormat::Png)
    }
    fn colour(n: usize) -> Vec<u8> {
        encoded(ImageBuffer::from_fn(5, 1, |x, _| Rgb([0, 1, 2].map(|c| count(n, x, c)))), ImageFormat::Png)
    }
    fn pgm(n: usize) -> Vec<u8> {
        b"P5 5 1 65535\n".iter().copied().chain((0..5).flat_map(|x| count(n, x, 0).to_be_bytes())).collect()
    }
    for (file, channels) in [(grey as fn(usize) -> Vec<u8>, 1), (opaque, 1), (colour, 3), (pgm, 1)] {
        let folder = Folder::new();
        let paths = [0, 1].map(|n| folder.write(&format!("{n}/0.png"), file(n)));
        let data = folder.read(&whole()).unwrap();
        let counts = (0..2).flat_map(|n| (0..channels).flat_map(move |c| (0..5).map(move |x| count(n, x, c))));
        let part = (Tensor::from_vec([2, usize::from(channels), 1, 5], counts.collect()), Tensor::from([0, 1]));
        let arrays = Dataset::new(part.clone(), part, &whole()).unwrap();
        assert_eq!(contents(&data)[..2], contents(&arrays)[..2]);

        let saved: Preparation = data.preparation().to_string().parse().unwrap();
        assert_eq!(numbers(saved.read(&paths[1]).unwrap().tensor()), numbers(&data.train().0.index(1)));
        assert_noted(saved.read(folder.write("bytes.png", png(4))).unwrap().notes(), &["8 bits", "bytes.png"]);
    }
}

#[test]
fn many_images_in_a_foreign_format_are_not_left_out() {
    let folder = folder_of(&["a/0.png", "b/0.png", "c/0.tif"]);
    assert_refused(folder.read(&whole()), &["0.tif", "save them as PNG"]);
}

#[test]
fn a_bad_image_is_named() {
    let noise = GrayImage::from_fn(32, 32, |x, y| Luma([(x * y * 37) as u8]));
    let jpeg = encoded(noise, ImageFormat::Jpeg);
    for (bytes, cause) in [
        (Vec::new(), "not a whole"),
        (png(0)[..40].to_vec(), "not a whole"),
        (jpeg[..jpeg.len() - 50].to_vec(), "cut off"),
        (b"P5 60000 60000 255\n".to_vec(), "60000x60000"),
    ] {
        let folder = folder_of(&["a/0.png", "b/0.png"]);
        folder.write("b/bad.jpg", bytes);
        assert_refused(folder.read(&whole()), &["bad.jpg", cause]);
    }
}

#[test]
fn new_images_take_the_trained_size_and_channels() {
    let data = folder_of(&["a/0.png", "b/0.png"]).read(&whole()).unwrap();
    let new = folder_of(&["1.png", "deep/er/2.png", "notes.txt"]);
    let single = new.write("3.png", encoded(grey(9, 9, 77).into_rgb8(), ImageFormat::Png));
    let inputs = data.preparation().read(&new.0).unwrap();
    assert_eq!(numbers(inputs.tensor()), [[0.0; 6], [77.0; 6], [1.0; 6]].concat());
    assert_eq!(inputs.names()[1], single.to_str().unwrap());
    assert_noted(inputs.notes(), &["notes.txt"]);
    assert!(data.preparation().read(single).unwrap().tensor().has_shape([1, 1, 2, 3]));
    assert_refused(data.preparation().read(&Folder::new().0), &["holds no file that ends in .png"]);
}
