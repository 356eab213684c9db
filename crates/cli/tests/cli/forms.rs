//! Each form of data, through `train`, `predict` and `export`.

use std::fs;

use einloom::io::{read_npz, write_npz};
use einloom::{DType, Tensor};
use image::{Rgb, RgbImage};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::datasets::{TEST_IMAGES, holding, idx_folder, noise, table};
use crate::{command, only_interpreted};

fn array(folder: &TempDir, name: &str) -> Tensor {
    read_npz(folder.path().join(name)).unwrap().remove("arr_0").unwrap()
}

/// The results of `predict`, once the exported model has given the same numbers under `run`.
#[track_caller]
fn predict_and_export(folder: &TempDir, flags: &str) -> Value {
    let line = format!("predict out {flags} --json --save-inputs in.npz --outputs predicted.npz");
    let (results, predicted) = (command(folder, &line).json(), array(folder, "predicted.npz"));
    let program = command(folder, &format!("export out/model.safetensors --json --batch-size {}", predicted.size(0)));
    fs::write(folder.path().join("model.mlir"), program.json()["text"].as_str().unwrap()).unwrap();
    command(folder, "run model.mlir --inputs in.npz --outputs ran.npz --json").json();

    let ran = array(folder, "ran.npz");
    assert_eq!(ran.ty(), predicted.ty());
    // The two programs may sum in different orders.
    let error = ((ran - &predicted).norm(..) / predicted.norm(..)).cast(DType::F64).item::<f64>().unwrap();
    assert!(error < 1e-5, "{error}");
    results
}

#[test]
fn idx_files_with_a_resnet() {
    if only_interpreted() {
        return;
    }
    let folder = idx_folder(6);
    assert_eq!(command(&folder, "train --data . --model resnet --steps 50 --json").json()["test_accuracy"], 1.0);
    let results = predict_and_export(&folder, &format!("--data {TEST_IMAGES}"));
    assert_eq!(results["predictions"], json!(["0", "1", "2", "0", "1", "2"]));

    let weights = einloom::io::read(folder.path().join("out/model.safetensors")).unwrap();
    assert!(weights["layer2.0.downsample.0.weight"].has_shape([32, 16, 1, 1]) && weights["fc.bias"].has_shape([10]));
    assert_eq!(weights["layer3.2.bn2.num_batches_tracked"].item::<i64>().unwrap(), 50);
    // 21 convolutions, each with a norm of five tensors, and the last layer: nothing that PyTorch would not expect.
    assert_eq!(weights.len(), 21 * 6 + 2);
}

#[test]
fn a_model_of_the_digits_sees_an_image_file_as_it_saw_them() {
    if only_interpreted() {
        return;
    }
    let folder = tempdir().unwrap();
    command(&folder, "train --steps 2 --json").json();
    RgbImage::from_pixel(8, 8, Rgb([255; 3])).save(folder.path().join("white.png")).unwrap();
    // So little training leaves a model unsure, unless its inputs are far brighter than any that it has seen.
    let results = command(&folder, "predict out --data white.png --json").json();
    let probabilities = results["probabilities"][0].as_array().unwrap();
    assert!(probabilities.iter().all(|share| share.as_f64().unwrap() < 0.25), "{results}");
}

#[test]
fn cifar_batches() {
    if only_interpreted() {
        return;
    }
    let record =
        |n: usize| [n as u8 % 3].into_iter().chain((0..3072).map(move |at| 255 * u8::from(at / 1024 == n % 3)));
    let batch = Vec::from_iter((0..3).flat_map(record));
    let names = (1..=5).map(|number| format!("data_batch_{number}.bin")).chain(["test_batch.bin".into()]);
    let folder = holding(names.map(|name| (name, &batch)));
    assert_eq!(command(&folder, "train --data . --steps 10 --json").json()["test_accuracy"], 1.0);
    let results = predict_and_export(&folder, "--data test_batch.bin");
    assert_eq!(results["predictions"].as_array().unwrap()[..], results["classes"].as_array().unwrap()[..3]);
}

#[test]
fn folders_of_images() {
    if only_interpreted() {
        return;
    }
    let folder = tempdir().unwrap();
    let paint = |name: &str, side: u32, colour: [u8; 3]| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        RgbImage::from_pixel(side, side, Rgb(colour)).save(path).unwrap();
    };
    for n in 0..10 {
        paint(&format!("photos/cherry/{n}.png"), 8, [200 + n, 0, 20]);
        paint(&format!("photos/lime/{n}.png"), 8 + u32::from(n % 2), [20, 200 + n, 0]);
    }
    paint("new/a.png", 20, [0, 250, 9]);
    paint("new/b.png", 5, [250, 9, 0]);
    let trained = command(&folder, "train --data photos --image-size 6x4 --steps 20 --augment flip --json").json();
    assert_eq!(trained["test_accuracy"], 1.0);
    assert_eq!(predict_and_export(&folder, "--data new")["predictions"], json!(["lime", "cherry"]));
    assert!(array(&folder, "in.npz").has_shape([2, 3, 6, 4]));
}

#[test]
fn a_table_of_classes() {
    if only_interpreted() {
        return;
    }
    let kind = |row: usize, _| ["small", "\"medium, or so\"", "large"][row % 3].into();
    let new = "weight,colour,size\n500,red,20.5\n,green,10.5\n400,green,0.5\n";
    let folder = holding([("t.csv", table(90, kind)), ("new.csv", new.into()), ("bare.csv", "size\n1\n".into())]);
    assert_eq!(command(&folder, "train --data t.csv --epochs 30 --json").json()["test_accuracy"], 1.0);
    fs::remove_file(folder.path().join("t.csv")).unwrap();
    assert_eq!(
        predict_and_export(&folder, "--data new.csv")["predictions"],
        json!(["large", "medium, or so", "small"])
    );

    let printed = command(&folder, "predict out --data new.csv --batch-size 2").stdout;
    let lines = Vec::from_iter(printed.lines().map(|line| line.rsplit_once(',').unwrap().0));
    assert_eq!(lines, ["example,prediction", "line 2,large", "line 3,\"medium, or so\"", "line 4,small"]);
    command(&folder, "predict out --data bare.csv").assert_fails(1, &["bare.csv", "colour"]);
    command(&folder, "predict out --prompt hello").assert_fails(1, &["--prompt is for a GPT"]);
    command(&folder, "export out --gradient").assert_fails(1, &["--gradient is for programs"]);
}

#[test]
fn a_table_of_amounts() {
    if only_interpreted() {
        return;
    }
    let amounts = table(150, |_, size| format!("{:.1}", 1e6 + 500.0 * size));
    let folder = holding([("t.csv", amounts.as_str()), ("new.csv", "size,colour,weight\n10.5,red,300\n")]);
    let trained = command(&folder, "train --data t.csv --label answer --epochs 30 --json").json();
    let (rmse, explained) = (trained["test_rmse"].as_f64().unwrap(), trained["test_r2"].as_f64().unwrap());
    assert!(trained["test_accuracy"].is_null() && (1.0..300.0).contains(&rmse) && explained > 0.99, "{trained}");
    let predicted = predict_and_export(&folder, "--data new.csv")["predictions"][0].as_f64().unwrap();
    assert!((predicted - 1_005_250.0).abs() < 500.0, "{predicted}");
}

#[test]
fn a_table_whose_signal_is_in_dates_and_in_many_categories() {
    if only_interpreted() {
        return;
    }
    let row = |row: usize| {
        let (year, town) = (1980 + (40.0 * noise(row)) as usize, row % 300);
        let price = 100 * (year - 1980) + (4000.0 * noise(9000 + town)) as usize;
        format!("{}/{}/{year},t{town},{price} kr\n", 1 + row % 28, 1 + row % 12)
    };
    let folder =
        holding([("t.csv", format!("Source: registry\nday,town,price\n{}", String::from_iter((0..2400).map(row))))]);
    let trained = command(&folder, "train --data t.csv --steps 150 --json").json();
    // Each column alone explains half.
    assert!(trained["test_r2"].as_f64().unwrap() > 0.8, "{trained}");
}

#[test]
fn an_npz_file() {
    if only_interpreted() {
        return;
    }
    let folder = tempdir().unwrap();
    let x = Tensor::from_slice([40, 2], &Vec::from_iter((0..80).map(|at| (at / 2 % 2) as f64 * 4.0 + noise(at))));
    let y = Tensor::from(Vec::from_iter((0..40i64).map(|row| row % 2)));
    write_npz(folder.path().join("d.npz"), [("x", &x), ("y", &y)]).unwrap();
    write_npz(folder.path().join("new.npz"), [("x", &x.narrow(0, 1, 2))]).unwrap();
    assert_eq!(command(&folder, "train --data d.npz --steps 20 --json").json()["test_accuracy"], 1.0);
    assert_eq!(predict_and_export(&folder, "--data new.npz")["predictions"], json!(["1", "0"]));
}

#[test]
fn a_text_that_takes_more_than_a_bigram() {
    if only_interpreted() {
        return;
    }
    let folder = holding([("t.txt", "a<b a>b ba<< ".repeat(100))]);
    let trained = command(&folder, "train --data t.txt --context 12 --batch-size 9 --steps 60 --json").json();
    assert!(trained["test_loss"].as_f64().unwrap() < 0.5 * trained["bigram_loss"].as_f64().unwrap(), "{trained}");
    assert!(trained["sample"].as_str().unwrap().contains("a<b a>b ba<< "), "{trained}");
    let page = fs::read_to_string(folder.path().join("out/report.html")).unwrap();
    assert!(page.contains("a&lt;b a&gt;b") && !page.contains("a<b"));

    // The text grows past the context.
    let results = predict_and_export(&folder, "--prompt ba<< --temperature 0 --max-tokens 14");
    assert_eq!(results["text"], " a<b a>b ba<< ");
    fs::write(folder.path().join("prompt.txt"), "\u{feff}ba<<").unwrap();
    assert_eq!(command(&folder, "predict out --data prompt.txt --temperature 0 --max-tokens 4").stdout, "ba<< a<b\n");
}

#[test]
fn only_a_trained_model_can_be_applied() {
    let folder = tempdir().unwrap();
    einloom::io::save(folder.path().join("plain.safetensors"), &(Tensor::from([1.0f32]),)).unwrap();
    command(&folder, "predict . --data x.csv").assert_fails(1, &["model.safetensors"]);
    command(&folder, "export plain.safetensors").assert_fails(1, &["plain.safetensors", "not a checkpoint"]);
    command(&folder, "predict .").assert_fails(2, &["--data"]);
}
